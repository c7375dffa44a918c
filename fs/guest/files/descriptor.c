#include "descriptor.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include <e2bfs/base/call.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

int or_errno(long result)
{
	return result < 0 ? -errno : (int)result;
}

struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

char *present_path(int fd)
{
	char path[PATH_MAX];
	ssize_t length = readlink(fd_path(fd).text, path, sizeof(path));

	return length > 0 && length < PATH_MAX && *path == '/' ? xstrndup(path, length) : NULL;
}

int duplicate(int fd)
{
	return or_errno(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

int open_path(int fd, const char *name)
{
	if (!*name)
		return duplicate(fd);
	return or_errno(openat(fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

int open_directory_path(int from, const char *path)
{
	const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	AUTO_FREE char *names = xstrdup(path);
	int fd = *path == '/' ? or_errno(open("/", flags)) : duplicate(from);

	for (char *rest = names, *name; fd >= 0 && (name = strsep(&rest, "/"));) {
		if (!*name)
			continue;
		AUTO_CLOSE int parent = fd;
		fd = or_errno(openat(parent, name, flags));
	}
	return fd;
}

int reopen(int fd, int flags)
{
	struct fd_path path = fd_path(fd);
	int opened = open(path.text, flags | O_NOATIME | O_CLOEXEC);

	if (opened < 0 && errno == EPERM)
		opened = open(path.text, flags | O_CLOEXEC);
	return or_errno(opened);
}

int reopen_anyway(int fd, int flags)
{
	/* Or one thread would take the mode that another has lent for the true one. */
	static pthread_mutex_t lending = PTHREAD_MUTEX_INITIALIZER;
	struct fd_path path = fd_path(fd);
	struct stat status;

	int opened = reopen(fd, flags);
	if (opened != -EACCES)
		return opened;

	LOCKED(&lending);
	if (fstat(fd, &status) < 0 || chmod(path.text, status.st_mode | S_IRUSR | S_IWUSR) < 0)
		return -EACCES;
	opened = reopen(fd, flags);
	chmod(path.text, status.st_mode);
	return opened;
}

DIR *open_entries(int directory)
{
	int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_NOATIME | O_CLOEXEC);

	if (fd < 0 && errno == EPERM)
		fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return NULL;

	DIR *entries = fdopendir(fd);
	if (!entries)
		close(fd);
	return entries;
}

const struct dirent *next_entry(DIR *entries)
{
	const struct dirent *entry;

	do {
		errno = 0;
		entry = readdir(entries);
	} while (entry && (streq(entry->d_name, ".") || streq(entry->d_name, "..")));
	return entry;
}

int rename_at(int from, const char *old_name, int to, const char *new_name, unsigned flags)
{
	struct stat status;

	int r = or_errno(renameat2(from, old_name, to, new_name, flags));
	if (r != -EINVAL || flags != RENAME_NOREPLACE)
		return r;

	if (linkat(from, old_name, to, new_name, 0) == 0)
		return or_errno(unlinkat(from, old_name, 0));
	if (fstatat(to, new_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
		return -EEXIST;
	return or_errno(renameat(from, old_name, to, new_name));
}
