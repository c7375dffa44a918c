#include "scratch.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <e2bfs/base/localfs.h>

#include "remove.h"

#define PREFIX "/var/tmp/e2bfs-sandbox."

/* Fails if the directory is in use, is somebody else's, or has just been swept. */
static int lock_directory(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &st) == 0 &&
	    st.st_uid == geteuid() && st.st_nlink > 0)
		return fd;
	closep(&fd);
	return -1;
}

static int make_temporary(struct scratch *scratch)
{
	/* Another run may take a new directory for a leftover before it is locked. */
	for (int attempt = 0; attempt < 10 && scratch->lock < 0; attempt++) {
		free(scratch->path);
		scratch->path = xstrdup(PREFIX "XXXXXX");
		if (!mkdtemp(scratch->path))
			return -errno;
		scratch->lock = lock_directory(scratch->path);
	}
	return scratch->lock < 0 ? -ENOLCK : 0;
}

static int make_part(const struct scratch *scratch, const char *name, mode_t mode)
{
	AUTO_FREE char *path = xasprintf("%s/%s", scratch->path, name);

	if (mkdir(path, mode) < 0)
		return errno == EEXIST ? 0 : -errno;
	return chmod(path, mode) < 0 ? -errno : 0;
}

int scratch_open(struct call *call, const char *chosen, struct scratch *scratch)
{
	scratch->path = chosen ? xstrdup(chosen) : NULL;

	int r = chosen ? make_directories(chosen, 0700) : make_temporary(scratch);
	if (r == 0)
		r = make_part(scratch, SCRATCH_TMP, 01777);
	if (r == 0)
		r = make_part(scratch, SCRATCH_VAR_TMP, 01777);
	if (r == 0)
		r = make_part(scratch, SCRATCH_ROOT, 0700);
	if (r < 0) {
		errno = -r;
		return fail(
			call, r,
			"cannot keep temporary files in %s (%m); choose a place with --scratch DIR",
			chosen ? chosen : "/var/tmp");
	}
	return 0;
}

void scratch_close(struct scratch *scratch)
{
	if (scratch->lock >= 0)
		remove_tree(AT_FDCWD, scratch->path);
	closep(&scratch->lock);
	free(scratch->path);
}

void scratch_sweep(void)
{
	glob_t found;

	if (glob(PREFIX "??????", GLOB_NOSORT, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO_CLOSE int lock = lock_directory(found.gl_pathv[i]);

		if (lock >= 0)
			remove_tree(AT_FDCWD, found.gl_pathv[i]);
	}
	globfree(&found);
}
