#include "search.h"

#include <fcntl.h>

#include <e2bfs/base/call.h>
#include <e2bfs/base/text.h>

#include "descriptor.h"
#include "status.h"

/* Efforts are counted in entries read. */
#define EFFORT_PER_ANCESTOR 4096
#define EFFORT_TO_OPEN 32
#define MOST_ANCESTORS 4

static int open_if_same(int directory, const struct dirent *entry, const struct file_id *id)
{
	if (entry->d_ino != id->inode)
		return -ESTALE;

	AUTO_CLOSE int fd = open_path(directory, entry->d_name);
	return fd >= 0 && has_id(fd, "", id) ? TAKE_FD(fd) : -ESTALE;
}

int search_in(int directory, const struct file_id *id)
{
	AUTO_DIR *entries = open_entries(directory);
	int fd = -ESTALE;

	for (const struct dirent *entry; fd < 0 && entries && (entry = next_entry(entries));)
		fd = open_if_same(directory, entry, id);
	return fd;
}

static bool is_beside(int fd, const struct file_id *id)
{
	struct file_status status;

	return fd >= 0 && status_at(fd, "", &status) == 0 && status.id.device == id->device &&
	       status.id.mount == id->mount;
}

/* Breadth first. `rest` is what followed the top in the directory's old path: if it is an ancestor
 * that has moved, an end of that still leads to it. */
static int search_below(int top, const char *rest, const struct file_id *id)
{
	AUTO_BUF queue = { 0 };
	int effort = 0;

	buf_add(&queue, ".", 2);
	for (size_t at = 0; at < queue.length && effort < EFFORT_PER_ANCESTOR;) {
		AUTO_FREE char *path = xstrdup(queue.data + at);
		AUTO_CLOSE int directory = open_directory_path(top, path);
		at += strlen(path) + 1;
		effort += EFFORT_TO_OPEN;
		if (!is_beside(directory, id))
			continue;

		for (const char *end = rest; (end = strchr(end, '/'));) {
			AUTO_CLOSE int guess = open_directory_path(directory, ++end);
			if (guess >= 0 && has_id(guess, "", id))
				return TAKE_FD(guess);
		}

		AUTO_DIR *entries = open_entries(directory);
		for (const struct dirent *entry;
		     entries && effort++ < EFFORT_PER_ANCESTOR && (entry = next_entry(entries));) {
			int fd = open_if_same(directory, entry, id);
			if (fd >= 0)
				return fd;
			if (entry->d_type == DT_DIR)
				buf_printf(&queue, "%s/%s%c", path, entry->d_name, '\0');
		}
	}
	return -ESTALE;
}

int search_near(const char *path, const struct file_id *id)
{
	size_t length = strlen(path);
	int fd = -ESTALE;

	/* Without a birth, any new directory might pass for it. */
	if (!id->birth)
		return -ESTALE;

	for (int searched = 0; fd < 0 && length && searched < MOST_ANCESTORS;) {
		length = (const char *)memrchr(path, '/', length) - path;
		AUTO_FREE char *ancestor = xstrndup(path, length + 1);
		AUTO_CLOSE int top = open_directory_path(AT_FDCWD, ancestor);
		if (top < 0)
			continue;
		fd = search_below(top, path + length + 1, id);
		searched++;
	}
	return fd;
}
