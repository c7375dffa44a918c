#include <e2bfs/base/localfs.h>

#include <fcntl.h>
#include <sys/stat.h>

#include <e2bfs/base/text.h>

#define AT_POSITION (-1)

static int write_at(int fd, const char *bytes, size_t length, off_t offset)
{
	for (size_t done = 0; done < length;) {
		ssize_t n = offset == AT_POSITION
				    ? write(fd, bytes + done, length - done)
				    : pwrite(fd, bytes + done, length - done, offset + (off_t)done);
		if (n < 0 && errno != EINTR)
			return -errno;
		done += n > 0 ? n : 0;
	}
	return 0;
}

int write_all(int fd, const void *bytes, size_t length)
{
	return write_at(fd, bytes, length, AT_POSITION);
}

int pwrite_all(int fd, const void *bytes, size_t length, off_t offset)
{
	return offset < 0 ? -EINVAL : write_at(fd, bytes, length, offset);
}

ssize_t pread_all(int fd, void *bytes, size_t length, off_t offset)
{
	size_t done = 0;

	while (done < length) {
		ssize_t n = pread(fd, (char *)bytes + done, length - done, offset + (off_t)done);
		if (n == 0)
			break;
		if (n < 0 && errno != EINTR)
			return -errno;
		done += n > 0 ? n : 0;
	}
	return (ssize_t)done;
}

ssize_t read_small_file(const char *path, char *text, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -errno : pread_all(fd, text, size - 1, 0);

	text[length > 0 ? length : 0] = '\0';
	return length;
}

int make_directories(const char *path, mode_t mode)
{
	if (!*path)
		return -ENOENT;

	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		AUTO_FREE char *prefix = xstrndup(path, end - path);
		if (mkdir(prefix, mode) < 0 && errno != EEXIST)
			return -errno;
	}

	struct stat status;
	if (stat(path, &status) < 0)
		return -errno;
	return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

static int xdg_directory(struct call *call, const char *variable, const char *under_home,
			 const char *name, char **out)
{
	const char *base = getenv(variable), *home = getenv("HOME");
	AUTO_FREE char *path = NULL;

	if (base && base[0] == '/')
		path = xasprintf("%s/e2bfs/%s", base, name);
	else if (home && home[0] == '/')
		path = xasprintf("%s/%s/e2bfs/%s", home, under_home, name);
	else
		return fail(call, -ENOENT, "there is no home directory: set HOME or %s", variable);

	int r = make_directories(path, 0700);
	if (r < 0)
		return fail(call, r, "cannot make %s (%s): set %s to a directory of yours", path,
			    strerror(-r), variable);
	*out = TAKE(path);
	return 0;
}

int state_directory(struct call *call, const char *name, char **path)
{
	return xdg_directory(call, "XDG_STATE_HOME", ".local/state", name, path);
}

int cache_directory(struct call *call, const char *name, char **path)
{
	return xdg_directory(call, "XDG_CACHE_HOME", ".cache", name, path);
}
