/* The files of a stored context, as items. */
#include "templates_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

/* Keeps this machine's inode numbers apart from a sandbox's. */
#define INODE_MARK (1ULL << 51)
#define OPEN_FLAGS (O_ACCMODE | O_TRUNC)

struct stored_file {
	struct handle handle;
	int fd;
};

/* The path by which calls that take no O_PATH descriptor can reach the same file. */
struct fd_path {
	char text[32];
};

static struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

static int check(long result)
{
	return result < 0 ? -errno : 0;
}

static int fd_of(struct handle *handle)
{
	return CONTAINER_OF(handle, struct stored_file, handle)->fd;
}

static ssize_t read_file(struct call *call, struct handle *handle, char *buffer, size_t size,
			 off_t offset)
{
	return pread_all(fd_of(handle), buffer, size, offset);
}

static int write_file(struct call *call, struct handle *handle, const char *bytes, size_t size,
		      off_t offset, bool append)
{
	int r = pwrite_all(fd_of(handle), bytes, size, offset);

	if (r == -ENOSPC || r == -EDQUOT)
		return fail(call, r,
			    "this machine's disk has no room for a copy of the context: link it "
			    "instead");
	return r;
}

static int sync_file(struct call *call, struct handle *handle)
{
	return check(fsync(fd_of(handle)));
}

static int allocate_file(struct call *call, struct handle *handle, int mode, off_t offset,
			 off_t length)
{
	return check(fallocate(fd_of(handle), mode, offset, length));
}

static void release_file(struct call *call, struct handle *handle)
{
	close(fd_of(handle));
	free(CONTAINER_OF(handle, struct stored_file, handle));
}

static struct handle *handle_new(int fd)
{
	static const struct handle_ops ops = {
		.read = read_file,
		.write = write_file,
		.sync = sync_file,
		.allocate = allocate_file,
		.release = release_file,
	};
	struct stored_file *file = NEW(struct stored_file);

	*file = (struct stored_file){ { &ops }, fd };
	return &file->handle;
}

static int refuse_while_building(struct item item)
{
	AUTO_JOB *job = stored_node_job(item.object);
	AUTO_RUN *run = job_current_run(job);

	return job_run_status(run) == JOB_RUNNING ? -EBUSY : 0;
}

static int open_to_change(struct item item)
{
	int r = refuse_while_building(item);
	if (r == 0)
		r = stored_node_open(item.object);
	return r;
}

static int describe(const struct stored_node *node, int fd, const char *name,
		    struct attributes *out)
{
	int r = check(fstatat(fd, name, &out->stat, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));

	out->stat.st_ino ^= INODE_MARK;
	out->valid_for = node->store->mount->options.cache_timeout;
	return r;
}

static int enter(struct item directory, int fd, const char *name, struct entry *out)
{
	int r = describe(directory.object, fd, name, &out->attributes);

	if (r == 0)
		out->item = stored_item(stored_node_child(directory.object, name));
	return r;
}

static int getattr_node(struct call *call, struct item item, struct attributes *out)
{
	AUTO_CLOSE int fd = stored_node_open(item.object);

	return fd < 0 ? fd : describe(item.object, fd, "", out);
}

static int change_owner(int fd, const struct attribute_change *change)
{
	return check(fchownat(fd, "", change->fields & SET_UID ? change->uid : (uid_t)-1,
			      change->fields & SET_GID ? change->gid : (gid_t)-1, AT_EMPTY_PATH));
}

static int change_times(int fd, const struct attribute_change *change)
{
	static const struct timespec same = { .tv_nsec = UTIME_OMIT };
	const struct timespec times[] = {
		change->fields & SET_ATIME ? change->atime : same,
		change->fields & SET_MTIME ? change->mtime : same,
	};

	return check(utimensat(AT_FDCWD, fd_path(fd).text, times, 0));
}

static int setattr_node(struct call *call, struct item item, struct handle *handle,
			const struct attribute_change *change, struct attributes *out)
{
	AUTO_CLOSE int fd = open_to_change(item);
	int r = fd < 0 ? fd : describe(item.object, fd, "", out);

	if (r == 0 && change->fields & (SET_UID | SET_GID))
		r = change_owner(fd, change);
	if (r == 0 && change->fields & SET_MODE)
		r = S_ISLNK(out->stat.st_mode)
			    ? -EOPNOTSUPP
			    : check(chmod(fd_path(fd).text, change->mode & ALLPERMS));
	if (r == 0 && change->fields & SET_SIZE)
		r = check(handle ? ftruncate(fd_of(handle), change->size)
				 : truncate(fd_path(fd).text, change->size));
	if (r == 0 && change->fields & (SET_ATIME | SET_MTIME))
		r = change_times(fd, change);
	if (r == 0)
		r = describe(item.object, fd, "", out);
	return r;
}

static int readlink_node(struct call *call, struct item item, struct buf *target)
{
	AUTO_CLOSE int fd = stored_node_open(item.object);
	char text[PATH_MAX];

	ssize_t length = fd < 0 ? 0 : readlinkat(fd, "", text, sizeof(text));
	if (fd < 0 || length < 0)
		return fd < 0 ? fd : -errno;
	buf_add(target, text, length);
	return 0;
}

static int open_node(struct call *call, struct item item, int flags, struct handle **out)
{
	AUTO_CLOSE int path =
		flags & OPEN_FLAGS ? open_to_change(item) : stored_node_open(item.object);
	if (path < 0)
		return path;

	/* Another mount may have put a FIFO here since the kernel looked. */
	int fd = open(fd_path(path).text, (flags & OPEN_FLAGS) | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	*out = handle_new(fd);
	return 0;
}

static int statfs_node(struct call *call, struct item item, struct statvfs *out)
{
	const struct stored_node *node = item.object;

	return check(fstatvfs(node->store->fd, out));
}

static int lookup_name(struct call *call, struct item directory, const char *name,
		       struct entry *out)
{
	AUTO_CLOSE int fd = stored_node_open(directory.object);

	return fd < 0 ? fd : enter(directory, fd, name, out);
}

static int list_names(struct call *call, struct item directory, struct listing *out)
{
	AUTO_CLOSE int fd = stored_node_open(directory.object);
	if (fd < 0)
		return fd;

	AUTO_DIR *stream = opendir(fd_path(fd).text);
	if (!stream)
		return -errno;

	for (const struct dirent *entry; errno = 0, entry = readdir(stream);)
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			listing_add(out, entry->d_name, entry->d_ino ^ INODE_MARK,
				    DTTOIF(entry->d_type));
	return -errno;
}

/* Modes are part of the hash, so neither our umask nor a default ACL may have a say in them. */
static int set_exact_mode(int directory, const char *name, mode_t mode)
{
	AUTO_CLOSE int fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	int r = check(fd);
	if (r == 0)
		r = check(chmod(fd_path(fd).text, mode & ALLPERMS));
	return r;
}

static int create_name(struct call *call, struct item directory, const char *name, mode_t mode,
		       int flags, struct entry *out, struct handle **handle)
{
	AUTO_CLOSE int parent = open_to_change(directory);
	if (parent < 0)
		return parent;

	int how = (flags & (OPEN_FLAGS | O_EXCL)) | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	AUTO_CLOSE int fd = openat(parent, name, how, 0600);
	int r = check(fd);
	if (r == 0)
		r = check(fchmod(fd, mode & ALLPERMS));
	if (r == 0)
		r = enter(directory, parent, name, out);
	if (r < 0)
		return r;

	*handle = handle_new(fd);
	fd = -1;
	return 0;
}

static int make_name(struct call *call, struct item directory, const char *name,
		     const struct new_node *what, struct entry *out)
{
	AUTO_CLOSE int fd = open_to_change(directory);
	int r;

	if (fd < 0)
		return fd;
	if (S_ISBLK(what->mode) || S_ISCHR(what->mode))
		return -EPERM;

	if (S_ISLNK(what->mode))
		r = check(symlinkat(what->target, fd, name));
	else
		r = check(S_ISDIR(what->mode) ? mkdirat(fd, name, 0700)
					      : mknodat(fd, name, what->mode, 0))
			    ?: set_exact_mode(fd, name, what->mode);
	if (r == 0)
		r = enter(directory, fd, name, out);
	return r;
}

static int unlink_name(struct call *call, struct item directory, const char *name)
{
	int r = refuse_while_building(directory);
	if (r == 0)
		r = stored_node_remove(directory.object, name, 0);
	return r;
}

static int rmdir_name(struct call *call, struct item directory, const char *name)
{
	int r = refuse_while_building(directory);
	if (r == 0)
		r = stored_node_remove(directory.object, name, AT_REMOVEDIR);
	return r;
}

static int link_name(struct call *call, struct item directory, const char *name,
		     struct item existing, struct entry *out)
{
	AUTO_CLOSE int fd = open_to_change(directory);
	AUTO_CLOSE int file = stored_node_open(existing.object);
	if (fd < 0 || file < 0)
		return fd < 0 ? fd : file;

	const struct stored_node *node = existing.object;
	int r = check(linkat(AT_FDCWD, fd_path(file).text, fd, name, AT_SYMLINK_FOLLOW));
	mount_expire(node->store->mount, existing);
	if (r == 0)
		r = enter(directory, fd, name, out);
	return r;
}

static int rename_name(struct call *call, struct item directory, const char *name,
		       struct item new_directory, const char *new_name, unsigned flags)
{
	int r = refuse_while_building(directory);
	if (r == 0)
		r = refuse_while_building(new_directory);
	if (r == 0)
		r = stored_node_rename(directory.object, name, new_directory.object, new_name,
				       flags);
	return r;
}

static void hold_node(struct item item)
{
	stored_node_hold(item.object);
}

static void drop_node(struct item item)
{
	stored_node_drop(item.object);
}

struct item stored_item(struct stored_node *node)
{
	static const struct item_ops ops = {
		.hold = hold_node,
		.drop = drop_node,
		.getattr = getattr_node,
		.setattr = setattr_node,
		.readlink = readlink_node,
		.open = open_node,
		.statfs = statfs_node,
		.lookup = lookup_name,
		.list = list_names,
		.create = create_name,
		.make = make_name,
		.unlink = unlink_name,
		.rmdir = rmdir_name,
		.link = link_name,
		.rename = rename_name,
	};

	return (struct item){ .ops = &ops, .object = node };
}
