/* Operations on names and attributes. */
#include <limits.h>

#include "inodes.h"
#include "request.h"

#define BLOCK_SIZE 4096

static void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	REQUEST(request, req);
	struct entry entry = { 0 };
	struct item directory;

	int r = request_parent(&request, parent, name, &directory);
	if (r == 0)
		r = ASK(directory.ops, lookup, -ENOENT, &request.call, directory, name, &entry);
	reply_entry(&request, r, &entry);
}

static void op_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
	struct kernel *kernel = fuse_req_userdata(req);

	inodes_forget(kernel->inodes, id, lookups);
	fuse_reply_none(req);
}

static void op_forget_multi(fuse_req_t req, size_t count, struct fuse_forget_data *forgets)
{
	struct kernel *kernel = fuse_req_userdata(req);

	for (size_t i = 0; i < count; i++)
		inodes_forget(kernel->inodes, forgets[i].ino, forgets[i].nlookup);
	fuse_reply_none(req);
}

/* Whoever could look a name up has had its attributes, so anyone may ask again. */
static void op_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct item item = inodes_item(request.kernel->inodes, id);
	struct handle *handle = info ? handle_of(info) : NULL;
	struct attributes attributes = { 0 };
	int r;

	if (handle && handle->ops->getattr)
		r = handle->ops->getattr(&request.call, handle, &attributes);
	else
		r = item.ops->getattr(&request.call, item, &attributes);
	reply_attributes(&request, r, id, &attributes);
}

static void op_access(fuse_req_t req, fuse_ino_t id, int wanted)
{
	REQUEST(request, req);
	struct item item;

	int r = request_item(&request, id, &item);
	if (r == 0 && item.ops->access)
		r = item.ops->access(&request.call, item, wanted);
	else if (r == 0)
		r = request_check_mode(&request, item, wanted);
	reply_result(&request, r);
}

static struct attribute_change change_of(const struct stat *wanted, int which)
{
	static const struct timespec now = { .tv_nsec = UTIME_NOW };

	return (struct attribute_change){
		.fields = (which & FUSE_SET_ATTR_MODE ? SET_MODE : 0) |
			  (which & FUSE_SET_ATTR_UID ? SET_UID : 0) |
			  (which & FUSE_SET_ATTR_GID ? SET_GID : 0) |
			  (which & FUSE_SET_ATTR_SIZE ? SET_SIZE : 0) |
			  (which & FUSE_SET_ATTR_ATIME ? SET_ATIME : 0) |
			  (which & FUSE_SET_ATTR_MTIME ? SET_MTIME : 0),
		.mode = wanted->st_mode & ALLPERMS,
		.uid = wanted->st_uid,
		.gid = wanted->st_gid,
		.size = wanted->st_size,
		.atime = which & FUSE_SET_ATTR_ATIME_NOW ? now : wanted->st_atim,
		.mtime = which & FUSE_SET_ATTR_MTIME_NOW ? now : wanted->st_mtim,
	};
}

static void op_setattr(fuse_req_t req, fuse_ino_t id, struct stat *wanted, int which,
		       struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct attribute_change change = change_of(wanted, which);
	struct handle *handle = info && (change.fields & SET_SIZE) ? handle_of(info) : NULL;
	struct attributes attributes = { 0 };
	struct item item;

	int r = request_item(&request, id, &item);
	if (r == 0)
		r = ASK(item.ops, setattr, -EPERM, &request.call, item, handle, &change,
			&attributes);
	reply_attributes(&request, r, id, &attributes);
}

static void op_readlink(fuse_req_t req, fuse_ino_t id)
{
	REQUEST(request, req);
	AUTO_BUF target = { 0 };
	struct item item;

	int r = request_item(&request, id, &item);
	if (r == 0)
		r = ASK(item.ops, readlink, -EINVAL, &request.call, item, &target);
	if (r >= 0 && target.length >= PATH_MAX)
		r = -ENAMETOOLONG;
	if (r < 0)
		reply_result(&request, r);
	else
		fuse_reply_readlink(req, buf_text(&target));
}

static void op_statfs(fuse_req_t req, fuse_ino_t id)
{
	REQUEST(request, req);
	struct item item = inodes_item(request.kernel->inodes, id);
	struct statvfs space = { .f_bsize = BLOCK_SIZE, .f_frsize = BLOCK_SIZE };

	int r = ASK(item.ops, statfs, 0, &request.call, item, &space);
	space.f_namemax = NAME_MAX;
	if (r < 0)
		reply_result(&request, r);
	else
		fuse_reply_statfs(req, &space);
}

static void make(fuse_req_t req, fuse_ino_t parent, const char *name, struct new_node *what)
{
	REQUEST(request, req);
	struct entry entry = { 0 };
	struct item directory;

	int r = request_parent(&request, parent, name, &directory);
	if (r == 0 && !S_ISLNK(what->mode))
		r = request_mask(&request, directory, &what->mode);
	if (r == 0)
		r = ASK(directory.ops, make, -EPERM, &request.call, directory, name, what, &entry);
	reply_entry(&request, r, &entry);
}

static void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
	make(req, parent, name, &(struct new_node){ .mode = mode, .device = device });
}

static void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
	make(req, parent, name, &(struct new_node){ .mode = S_IFDIR | (mode & ALLPERMS) });
}

static void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
	make(req, parent, name,
	     &(struct new_node){ .mode = S_IFLNK | ACCESSPERMS, .target = target });
}

static void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	REQUEST(request, req);
	struct item directory;

	int r = request_parent(&request, parent, name, &directory);
	if (r == 0)
		r = ASK(directory.ops, unlink, -EPERM, &request.call, directory, name);
	reply_result(&request, r);
}

static void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	REQUEST(request, req);
	struct item directory;

	int r = request_parent(&request, parent, name, &directory);
	if (r == 0)
		r = ASK(directory.ops, rmdir, -EPERM, &request.call, directory, name);
	reply_result(&request, r);
}

static void op_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
	REQUEST(request, req);
	struct entry entry = { 0 };
	struct item existing, directory;

	int r = request_item(&request, id, &existing);
	if (r == 0)
		r = request_parent(&request, parent, name, &directory);
	if (r == 0 && directory.ops->link != existing.ops->link)
		r = -EXDEV;
	if (r == 0)
		r = ASK(directory.ops, link, -EPERM, &request.call, directory, name, existing,
			&entry);
	reply_entry(&request, r, &entry);
}

static void op_rename(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
		      const char *new_name, unsigned flags)
{
	REQUEST(request, req);
	struct item from, to;

	int r = request_parent(&request, parent, name, &from);
	if (r == 0)
		r = request_parent(&request, new_parent, new_name, &to);
	if (r == 0 && from.ops->rename != to.ops->rename)
		r = -EXDEV;
	if (r == 0)
		r = ASK(from.ops, rename, -EPERM, &request.call, from, name, to, new_name, flags);
	reply_result(&request, r);
}

void add_name_operations(struct fuse_lowlevel_ops *ops)
{
	ops->lookup = op_lookup;
	ops->forget = op_forget;
	ops->forget_multi = op_forget_multi;
	ops->getattr = op_getattr;
	ops->access = op_access;
	ops->setattr = op_setattr;
	ops->readlink = op_readlink;
	ops->statfs = op_statfs;
	ops->mknod = op_mknod;
	ops->mkdir = op_mkdir;
	ops->symlink = op_symlink;
	ops->unlink = op_unlink;
	ops->rmdir = op_rmdir;
	ops->link = op_link;
	ops->rename = op_rename;
}
