#include "context.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <e2bfs/base/mounts.h>

#include "pattern.h"

#define LINK_LIMIT 40
/* Without O_NONBLOCK, a FIFO in a file's place would hang the build. */
#define READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)

void context_free(struct context *context)
{
	if (!context)
		return;
	closep(&context->fd);
	free(context->path);
	words_free(&context->mounts);
	free(context);
}

bool context_is_in_mount(const struct context *context, const char *path)
{
	for (size_t i = 0; i < context->mounts.count; i++)
		if (path_below(path, context->mounts.items[i]))
			return true;
	return false;
}

static bool is_whole_machine(const struct context *context)
{
	return !*context->path;
}

/* Appends a name to a path without links, unless it is a link: that is left in `target`. */
static int enter(const struct context *context, const char *name, struct buf *real,
		 char target[PATH_MAX])
{
	size_t parent = real->length;

	if (streq(name, "..")) {
		const char *slash = strrchr(buf_text(real), '/');
		buf_truncate(real, slash ? slash - real->data : 0);
		return parent > 0 || is_whole_machine(context) ? 0 : -EXDEV;
	}
	if (!*name || streq(name, "."))
		return 0;

	buf_printf(real, "%s%s", parent > 0 ? "/" : "", name);
	if (context_is_in_mount(context, real->data))
		return -EDEADLK;
	if (readlinkat(context->fd, real->data, target, PATH_MAX - 1) < 0)
		return errno == EINVAL ? 0 : -errno;

	buf_truncate(real, *target == '/' ? 0 : parent);
	return *target != '/' || is_whole_machine(context) ? 0 : -EXDEV;
}

/* realpath(), but it stops short of what it may not touch. */
static int resolve(const struct context *context, const char *path, struct buf *real)
{
	AUTO_FREE char *pending = xstrdup(path);
	unsigned links = 0;

	for (char *rest = pending; rest;) {
		char target[PATH_MAX] = "";

		int r = enter(context, strsep(&rest, "/"), real, target);
		if (r < 0)
			return r;
		if (!*target)
			continue;
		if (++links > LINK_LIMIT)
			return -ELOOP;

		rest = xasprintf("%s/%s", target, rest ?: "");
		free(pending);
		pending = rest;
	}
	return 0;
}

int context_resolve(const struct context *context, const char *path, char **out)
{
	AUTO_BUF real = { 0 };

	int r = resolve(context, path, &real);
	if (r == 0)
		*out = buf_take(&real);
	return r;
}

/* One name at a time, so that a link that appears meanwhile is not followed either. */
static int open_without_links(int directory, char *path, int flags)
{
	const char *name = strsep(&path, "/");
	int fd = openat(directory, *name ? name : ".",
			O_NOFOLLOW | (path ? O_PATH | O_DIRECTORY | O_CLOEXEC : flags));

	if (fd < 0 || !path)
		return fd < 0 ? -errno : fd;

	int r = open_without_links(fd, path, flags);
	close(fd);
	return r;
}

/* `real` may be NULL. */
static int open_resolved(const struct context *context, const char *path, int flags, char **real)
{
	AUTO_BUF resolved = { 0 };

	int r = resolve(context, path, &resolved);
	if (r < 0)
		return r;
	if (real)
		*real = xstrdup(buf_text(&resolved));

	AUTO_FREE char *names = buf_take(&resolved);
	return open_without_links(context->fd, names, flags);
}

static int explain(struct call *call, int error, const char *path)
{
	switch (error) {
	case -EXDEV:
		return fail(call, error,
			    "%.300s leads out of the context: put a copy there instead", path);
	case -EDEADLK:
		return fail(
			call, error,
			"%.300s is inside the mount: use a path outside it, or copy the files in",
			path);
	default:
		return fail(call, error, "cannot read %.300s (%s)", path, strerror(-error));
	}
}

static int open_inside(struct call *call, const struct context *context, const char *path,
		       int flags)
{
	struct open_how how = { .flags = flags,
				.resolve =
					RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV };
	int fd = -1;

	/* Nearly every path is plain, and since Linux 5.6 one call can both check and open it. */
	if (!context_is_in_mount(context, path))
		fd = (int)syscall(SYS_openat2, context->fd, path, &how, sizeof(how));
	if (fd < 0)
		fd = open_resolved(context, path, flags, NULL);
	if (fd < 0)
		return explain(call, fd, *path ? path : "the context");
	return fd;
}

int context_open_file(struct call *call, const struct context *context, const char *path)
{
	struct stat status;

	int fd = open_inside(call, context, path, READ_FLAGS);
	if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)))
		return fd;
	close(fd);
	return fail(call, -EINVAL, "%s is not a regular file", path);
}

int context_open_directory(struct call *call, const struct context *context, const char *path)
{
	return open_inside(call, context, path, READ_FLAGS | O_DIRECTORY);
}

static void note_mount(void *pointer, const char *mountpoint, uid_t owner)
{
	struct context *context = pointer;
	const char *inside = path_below(mountpoint + 1, context->path);

	if (inside && *inside)
		words_add(&context->mounts, inside, strlen(inside));
}

int context_open(struct call *call, const char *path, const char *mountpoint, struct context **out)
{
	AUTO_CONTEXT *machine = NEW(struct context);
	AUTO_CONTEXT *context = NEW(struct context);

	machine->fd = open("/", O_PATH | O_CLOEXEC);
	machine->path = xstrdup("");
	if (mountpoint)
		note_mount(machine, mountpoint, 0);

	context->fd =
		open_resolved(machine, path, O_PATH | O_DIRECTORY | O_CLOEXEC, &context->path);
	if (context->fd < 0) {
		AUTO_FREE char *name = xasprintf("the context %s", path);
		return explain(call, context->fd, name);
	}

	if (mountpoint)
		note_mount(context, mountpoint, 0);
	each_e2bfs_mount(note_mount, context);
	*out = TAKE(context);
	return 0;
}
