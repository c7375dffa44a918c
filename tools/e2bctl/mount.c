/* Finding a mount, and reading its files. */
#include <fcntl.h>

#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>

#include "e2bctl.h"

#define READ_SIZE 65536
#define STATUS_VERSION 1

struct search {
	char *working_directory;
	char *around_us, *ours;
	struct buf all_of_ours;
	unsigned count;
};

static void search_free(struct search *search)
{
	free(search->working_directory);
	free(search->around_us);
	free(search->ours);
	buf_free(&search->all_of_ours);
}

static void consider(void *context, const char *path, uid_t owner)
{
	struct search *search = context;

	if (search->working_directory && path_is_within(search->working_directory, path)) {
		free(search->around_us);
		search->around_us = xstrdup(path);
	}
	if (owner == getuid()) {
		free(search->ours);
		search->ours = xstrdup(path);
		buf_printf(&search->all_of_ours, "%s%s", search->count++ ? ", " : "", path);
	}
}

static int check_chosen(struct call *call, const char *chosen, char **mountpoint)
{
	AUTO_FREE char *path = resolve_mount_point(chosen);

	if (!path)
		return fail(call, -errno, "cannot find %s (%m): give -m a mount point of e2bfs",
			    chosen);
	if (!is_e2bfs_mount(path))
		return fail(call, -EINVAL,
			    "e2bfs is not mounted on %s: findmnt -t fuse.e2bfs lists its mounts",
			    chosen);
	*mountpoint = TAKE(path);
	return 0;
}

int find_mount(struct call *call, const char *chosen, char **mountpoint)
{
	if (chosen)
		return check_chosen(call, chosen, mountpoint);

	AUTO(search_free) struct search search = { .working_directory = getcwd(NULL, 0) };
	each_e2bfs_mount(consider, &search);
	if (!search.around_us && search.count == 0)
		return fail(call, -ENOENT,
			    "you have no sandbox mounted: try \"e2bfs local MOUNTPOINT\" first");
	if (!search.around_us && search.count > 1)
		return fail(call, -EINVAL, "you have %u mounts, so choose one with -m: %s",
			    search.count, buf_text(&search.all_of_ours));
	*mountpoint = search.around_us ? TAKE(search.around_us) : TAKE(search.ours);
	return 0;
}

char *sandbox_around(const char *mountpoint)
{
	AUTO_FREE char *here = getcwd(NULL, 0);
	AUTO_FREE char *fleet = xasprintf("%s/sandboxes/", mountpoint);

	if (!here || !starts_with(here, fleet))
		return xstrdup(mountpoint);
	return xstrndup(here, strchrnul(here + strlen(fleet), '/') - here);
}

int open_in_mount(struct call *call, const char *mountpoint, const char *path, int flags)
{
	AUTO_FREE char *whole = xasprintf("%s/%s", mountpoint, path);
	int fd = open(whole, flags | O_CLOEXEC, 0600);

	if (fd >= 0)
		return fd;
	if (errno == ENOTCONN)
		return fail(call, -errno,
			    "the e2bfs of %s has died: mount it again, or run e2bctl unmount",
			    mountpoint);
	if (errno == EACCES)
		return fail(call, -errno,
			    "cannot open %s (%m): run this as the user who mounted it", whole);
	return fail(call, -errno, "cannot open %s: %m", whole);
}

int read_in_mount(struct call *call, const char *mountpoint, const char *path, struct buf *text)
{
	AUTO_CLOSE int fd = open_in_mount(call, mountpoint, path, O_RDONLY);
	if (fd < 0)
		return fd;

	for (;;) {
		ssize_t length = read(fd, buf_reserve(text, READ_SIZE), READ_SIZE);
		if (length < 0)
			return fail(call, -errno, "cannot read %s/%s: %m", mountpoint, path);
		buf_truncate(text, text->length + length);
		if (length == 0)
			return 0;
	}
}

int read_status(struct call *call, const char *mountpoint, json_object **status)
{
	AUTO_BUF text = { 0 };
	int r = read_in_mount(call, mountpoint, "status.json", &text);
	if (r < 0)
		return r;

	AUTO_JSON *parsed = json_parse(text.data, text.length);
	if (json_get_int(parsed, "version", 0) != STATUS_VERSION)
		return fail(call, -EPROTO,
			    "%s is served by another version of e2bfs: use that version's e2bctl",
			    mountpoint);
	*status = TAKE(parsed);
	return 0;
}
