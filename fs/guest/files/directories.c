#include "directories.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/resource.h>

#include <e2bfs/base/table.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "descriptor.h"
#include "filesystem.h"
#include "search.h"
#include "status.h"

#define MOST_HELD 8192
#define LASTING_MOUNTS 3

struct held {
	struct table_slot slot;
	struct list link;
	struct file_id id;
	int fd;
};

struct directories {
	size_t capacity;
	struct file_id lasting[LASTING_MOUNTS]; /* Of a file on each mount that nobody unmounts. */

	pthread_mutex_t lock;
	struct table by_inode;
	struct list by_use; /* The latest last. */
};

/* Once there are threads, each doubling of the process's table waits for an RCU grace period. */
static void make_room_for_descriptors(size_t count)
{
	AUTO_CLOSE int fd = open("/", O_PATH | O_CLOEXEC);

	closep(&(int){ fcntl(fd, F_DUPFD_CLOEXEC, (int)count) });
}

struct directories *directories_new(void)
{
	const char *const lasting[LASTING_MOUNTS] = { "/", "/tmp", getenv("HOME") ?: "/" };
	struct directories *directories = NEW(struct directories);
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	directories->capacity = MIN(MOST_HELD, limit.rlim_cur / 4);
	make_room_for_descriptors(directories->capacity);
	for (size_t i = 0; i < LASTING_MOUNTS; i++) {
		AUTO_CLOSE int fd = open(lasting[i], O_PATH | O_CLOEXEC);
		struct file_status status;
		if (fd >= 0 && !is_remote(fd) && status_at(fd, "", &status) == 0)
			directories->lasting[i] = status.id;
	}
	pthread_mutex_init(&directories->lock, NULL);
	list_init(&directories->by_use);
	return directories;
}

static void let_go(struct directories *directories, struct held *held)
{
	table_remove(&directories->by_inode, &held->slot);
	list_remove(&held->link);
	close(held->fd);
	free(held);
}

void directories_free(struct directories *directories)
{
	LIST_EACH(held, &directories->by_use, struct held, link)
		let_go(directories, held);
	table_free(&directories->by_inode);
	free(directories);
}

static struct held *use(struct directories *directories, const struct file_id *id)
{
	TABLE_EACH(held, &directories->by_inode, hash_u64(id->inode, 0), struct held, slot) {
		if (!file_id_equal(&held->id, id))
			continue;
		list_remove(&held->link);
		list_append(&directories->by_use, &held->link);
		return held;
	}
	return NULL;
}

static bool is_on_lasting_mount(const struct directories *directories, const struct file_id *id)
{
	for (size_t i = 0; i < LASTING_MOUNTS; i++)
		if (directories->lasting[i].mount == id->mount &&
		    directories->lasting[i].device == id->device)
			return true;
	return false;
}

void directories_hold(struct directories *directories, int fd, const char *name,
		      const struct file_status *status)
{
	if (!S_ISDIR(status->mode) || !is_on_lasting_mount(directories, &status->id))
		return;

	LOCKED(&directories->lock);
	if (use(directories, &status->id))
		return;

	AUTO_CLOSE int directory = open_path(fd, name);
	if (directory < 0 || (*name && !has_id(directory, "", &status->id)))
		return;

	struct held *held = NEW(struct held);
	*held = (struct held){ .id = status->id, .fd = TAKE_FD(directory) };
	table_insert(&directories->by_inode, &held->slot, hash_u64(held->id.inode, 0));
	list_append(&directories->by_use, &held->link);
	if (directories->by_inode.count > directories->capacity)
		let_go(directories, LIST_FRONT(&directories->by_use, struct held, link));
}

void directories_release(struct directories *directories, const struct file_id *id)
{
	LOCKED(&directories->lock);
	struct held *held = use(directories, id);
	if (held)
		let_go(directories, held);
}

static bool is_removed(int fd)
{
	struct stat status;

	return fstat(fd, &status) < 0 || status.st_nlink == 0;
}

void directories_prune(struct directories *directories)
{
	LOCKED(&directories->lock);
	LIST_EACH(held, &directories->by_use, struct held, link)
		if (is_removed(held->fd))
			let_go(directories, held);
}

/* -ENOENT if it is not held, and -ESTALE if it is no more. */
static int open_held(struct directories *directories, const struct file_id *id)
{
	LOCKED(&directories->lock);
	struct held *held = use(directories, id);
	if (!held)
		return -ENOENT;
	if (!is_removed(held->fd))
		return duplicate(held->fd);
	let_go(directories, held);
	return -ESTALE;
}

static int hold_opened(struct directories *directories, int fd)
{
	struct file_status status;

	if (fd >= 0 && status_at(fd, "", &status) == 0)
		directories_hold(directories, fd, "", &status);
	return fd;
}

static bool is_a_successor(int fd, const struct file_id *id)
{
	struct file_status status;

	return status_at(fd, "", &status) == 0 && file_id_is_another(&status.id, id);
}

static int open_start(struct directories *directories, const struct directory_ref *ref)
{
	int held = ref->id.inode ? open_held(directories, &ref->id) : -ESTALE;

	if (held != -ENOENT && held != -ESTALE)
		return held;
	if (!*ref->path)
		return -ESTALE;

	AUTO_CLOSE int named = open_directory_path(AT_FDCWD, ref->path);
	if (held == -ENOENT && (named < 0 || !has_id(named, "", &ref->id))) {
		int moved = search_near(ref->path, &ref->id);
		if (moved >= 0)
			return hold_opened(directories, moved);
	}
	if (ref->irreplaceable && named >= 0 && is_a_successor(named, &ref->id))
		return -ESTALE;
	return hold_opened(directories, TAKE_FD(named));
}

int directories_open(struct directories *directories, const struct directory_ref *ref)
{
	int fd = open_start(directories, ref);

	if (fd >= 0 && *ref->below) {
		AUTO_CLOSE int start = fd;
		fd = open_directory_path(start, ref->below);
	}
	return fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP ? -ESTALE : fd;
}
