#include "premises.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#define USER_PREFIX "/e2bfs-"
#define IN_MEMORY "/dev/shm"
#define OPEN_DIRECTORIES 8

static const char *const on_disk[] = { "/var/tmp", "/tmp" };

static char *spool_in(const char *parent)
{
	return xasprintf("%s" USER_PREFIX "%u/v1", parent, (unsigned)geteuid());
}

/* envd makes the missing parents of an upload, and opens them to all. */
static int claim(const char *path)
{
	struct stat status;

	if (mkdir(path, 0700) == 0)
		return 0;
	if (errno != EEXIST || lstat(path, &status) < 0)
		return -errno;
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
		return -EACCES;
	return (status.st_mode & ALLPERMS) == 0700 || chmod(path, 0700) == 0 ? 0 : -errno;
}

int make_private(const char *path)
{
	for (const char *end = strstr(path, USER_PREFIX) ?: path; *end;) {
		end = strchrnul(end + 1, '/');
		AUTO_FREE char *prefix = xstrndup(path, end - path);
		int r = claim(prefix);
		if (r < 0)
			return r;
	}
	return 0;
}

static char *choose_spool(void)
{
	for (size_t i = 0; i < COUNT_OF(on_disk); i++) {
		AUTO_FREE char *spool = spool_in(on_disk[i]);
		if (make_private(spool) == 0)
			return TAKE(spool);
	}
	return spool_in(on_disk[0]);
}

/* NULL unless something can be written there. */
static char *make_mailbox(const char *spool, const char *mount_id)
{
	AUTO_FREE char *mailbox = xasprintf("%s/mounts/%s", spool, mount_id);
	AUTO_FREE char *inbox = xasprintf("%s/" INBOX, mailbox);
	AUTO_FREE char *trial = xasprintf("%s/room", mailbox);

	if (make_private(inbox) < 0)
		return NULL;

	AUTO_CLOSE int fd = open(trial, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	bool has_room = fd >= 0 && write_all(fd, "", 1) == 0;
	unlink(trial);
	return has_room ? TAKE(mailbox) : NULL;
}

int premises_choose(struct call *call, const char *mount_id, struct premises *out)
{
	AUTO_FREE char *memory = spool_in(IN_MEMORY);
	struct rlimit files;
	size_t count = 0;

	*out = (struct premises){ .mount_id = mount_id, .spool = choose_spool() };
	getrlimit(RLIMIT_NOFILE, &files);
	out->open_files = files.rlim_cur;
	if ((out->mailboxes[count] = make_mailbox(memory, mount_id)))
		count++;
	if ((out->mailboxes[count] = make_mailbox(out->spool, mount_id)))
		count++;
	if (count == 0)
		return fail(
			call, -ENOSPC,
			"there is no room, or no right, to write in /dev/shm, /var/tmp or /tmp");
	out->records = out->mailboxes[count - 1];
	return 0;
}

void premises_free(struct premises *premises)
{
	free(premises->spool);
	for (size_t i = 0; i < MOST_MAILBOXES; i++)
		free(premises->mailboxes[i]);
}

static void visit_mounts_in(const char *parent, void (*visit)(void *context, const char *path),
			    void *context)
{
	AUTO_FREE char *spool = spool_in(parent);
	AUTO_FREE char *path = xasprintf("%s/mounts", spool);

	if (access(path, F_OK) == 0 && make_private(path) == 0)
		visit(context, path);
}

void each_mounts_directory(void (*visit)(void *context, const char *path), void *context)
{
	for (size_t i = 0; i < COUNT_OF(on_disk); i++)
		visit_mounts_in(on_disk[i], visit, context);
	visit_mounts_in(IN_MEMORY, visit, context);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

void remove_tree(const char *path)
{
	nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
