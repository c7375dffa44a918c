#include "holdings.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "descriptor.h"
#include "search.h"
#include "status.h"

#define SLOW_TO_FREE (64L << 20)

void found_close(struct found *found)
{
	closep(&found->fd);
	found->fd = -1;
}

static void *close_descriptor(void *fd)
{
	close((int)(intptr_t)fd);
	return NULL;
}

void found_close_soon(struct found *found)
{
	struct statvfs disk;
	pthread_t closer;

	if (found->fd >= 0 && found->status.size >= SLOW_TO_FREE &&
	    fstatvfs(found->fd, &disk) == 0 &&
	    disk.f_bavail * disk.f_frsize > (uint64_t)found->status.size &&
	    pthread_create(&closer, NULL, close_descriptor, (void *)(intptr_t)found->fd) == 0) {
		pthread_detach(closer);
		found->fd = -1;
	}
	found_close(found);
}

int found_take(struct found *found, int fd)
{
	found_close(found);
	if (fd < 0)
		return fd;

	found->fd = fd;
	int r = status_at(fd, "", &found->status);
	if (r < 0)
		found_close(found);
	return r;
}

static bool suits(const struct file_ref *ref, enum binding binding,
		  const struct file_status *status)
{
	if (binding != BIND_SAME)
		return S_ISREG(status->mode);
	return !ref->id.inode || file_id_equal(&ref->id, &status->id);
}

static int find_unpinned(const struct holdings *holdings, const struct file_ref *ref,
			 enum binding binding, struct found *found)
{
	AUTO_CLOSE int directory = directories_open(holdings->directories, &ref->place.directory);

	int r = found_take(found,
			   directory < 0 ? directory : open_path(directory, ref->place.name));
	if (r == 0 && suits(ref, binding, &found->status))
		return 0;
	if (r == 0 || r == -ENOENT)
		r = -ESTALE;

	found_close(found);
	if (!ref->id.inode || (binding != BIND_SAME && binding != BIND_NAME_OR_SAME))
		return r;
	if (found_take(found, pin_table_open_id(holdings->pins, &ref->id)) == 0)
		return 0;
	if (directory >= 0 && found_take(found, search_in(directory, &ref->id)) == 0)
		return 0;
	return r;
}

static int find(const struct holdings *holdings, const struct file_ref *ref, enum binding binding,
		bool makes_stage, struct found *found)
{
	int r;

	found->was_open = ref->stage || ref->pin;
	if (ref->stage)
		return found_take(found, stages_open(holdings->stages, ref, makes_stage));
	if (!ref->pin)
		return find_unpinned(holdings, ref, binding, found);

	/* Of two requests that bind one pin at once, the second takes the first's file. */
	do {
		int pinned = pin_table_open(holdings->pins, ref->pin);
		if (pinned != -ESTALE)
			return found_take(found, pinned);
		r = find_unpinned(holdings, ref, binding, found);
		if (r == 0)
			r = pin_table_add(holdings->pins, ref->pin, found->fd, &found->status.id);
	} while (r == -EEXIST);
	return r;
}

int find_to_change(const struct holdings *holdings, const struct file_ref *ref,
		   enum binding binding, struct found *found)
{
	return find(holdings, ref, binding, true, found);
}

int find_to_read(const struct holdings *holdings, const struct file_ref *ref, enum binding binding,
		 struct found *found)
{
	return find(holdings, ref, binding, false, found);
}

int found_open(const struct found *found, int flags)
{
	if (!S_ISREG(found->status.mode))
		return S_ISDIR(found->status.mode) ? -EISDIR : -ESTALE;
	if (found->status.traits & TRAIT_UNSIZED)
		return reopen(found->fd, flags | O_NONBLOCK);
	if (found->was_open || (flags & O_ACCMODE) != O_RDONLY)
		return reopen_anyway(found->fd, flags);
	return reopen(found->fd, flags);
}
