#include "remove.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <e2bfs/base/text.h>

/* Each level holds a descriptor and a stack frame, and the sandbox chooses how many there are. */
#define DEEPEST 900

DEFINE_CLEANUP(DIR, closedir)

static int remove_at(int parent, const char *name, int depth);

static int empty_directory(int parent, const char *name, int depth)
{
	if (faccessat(parent, name, R_OK | W_OK | X_OK, AT_EACCESS) < 0)
		fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW);

	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return -errno;

	AUTO(closedirp) DIR *directory = must_have(fdopendir(fd));
	int first_error = 0;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
			continue;

		int r = remove_at(fd, entry->d_name, depth + 1);
		if (first_error == 0)
			first_error = r;
	}
	return first_error;
}

static int remove_at(int parent, const char *name, int depth)
{
	if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return -errno;
	if (depth > DEEPEST)
		return -ENAMETOOLONG;

	int r = empty_directory(parent, name, depth);
	if (r < 0)
		return r;
	return unlinkat(parent, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}

int remove_tree(int parent, const char *name)
{
	return remove_at(parent, name, 0);
}
