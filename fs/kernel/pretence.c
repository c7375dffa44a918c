#include "pretence.h"

#include <sys/vfs.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "inodes.h"

#define NO_HANDLE 0
#define GHOST_IS_DIRECTORY 1U

struct pretence {
	struct fuse_lowlevel_ops real;
	_Atomic pid_t actor;
	atomic_bool reached;

	pthread_mutex_t lock;
	struct echo *echo;
	unsigned ghosts;
	bool created, looked_up;
	struct timespec shown_mtime;
};

struct pretence *pretence_new(void)
{
	struct pretence *pretence = NEW(struct pretence);

	pthread_mutex_init(&pretence->lock, NULL);
	return pretence;
}

void pretence_free(struct pretence *pretence)
{
	free(pretence);
}

/* A ghost stands for a file that is gone, or is not known. Whoever else meets one is sent back. */
static int ghost_getattr(struct call *call, struct item item, struct attributes *out)
{
	return -ESTALE;
}

static int ghost_open(struct call *call, struct item item, int flags, struct handle **out)
{
	return -ESTALE;
}

static int ghost_lookup(struct call *call, struct item item, const char *name, struct entry *out)
{
	return -ESTALE;
}

static void ghost_recall(struct item item, struct attributes *out)
{
	out->stat = (struct stat){
		.st_ino = item_inode(item),
		.st_mode = (item.tag & GHOST_IS_DIRECTORY ? S_IFDIR : S_IFREG) | S_IRWXU,
		.st_nlink = 1,
		.st_uid = getuid(),
		.st_gid = getgid(),
	};
}

static struct item new_ghost(struct pretence *pretence, bool is_directory)
{
	static const struct item_ops ops = {
		.shared = true,
		.getattr = ghost_getattr,
		.recall = ghost_recall,
		.open = ghost_open,
		.lookup = ghost_lookup,
	};

	return (struct item){ &ops, pretence, ++pretence->ghosts << 1 | is_directory };
}

static struct echo_step *end_of(const struct echo_path *path)
{
	return &path->steps[path->count - 1];
}

static struct echo_path path_elsewhere(struct pretence *pretence)
{
	struct echo_path path = { xcalloc(2, sizeof(*path.steps)), 2 };

	path.steps[0] = (struct echo_step){ new_ghost(pretence, true), xstrdup(ELSEWHERE) };
	path.steps[1].name = xstrdup(ELSEWHERE);
	return path;
}

static void complete(struct pretence *pretence, struct echo *echo)
{
	bool is_directory = echo->marks & MARK_DIRECTORY;

	if (echo->kind == EVENT_MOVE && !echo->from.count)
		echo->from = path_elsewhere(pretence);
	if (!echo->at.count)
		echo->at = path_elsewhere(pretence);

	struct item *subject = &end_of(echo->kind == EVENT_MOVE ? &echo->from : &echo->at)->item;
	if (!subject->ops)
		*subject = new_ghost(pretence, is_directory);
}

void pretence_begin(struct pretence *pretence, struct echo *echo)
{
	LOCKED(&pretence->lock);
	if (echo)
		complete(pretence, echo);
	pretence->echo = echo;
	pretence->created = false;
}

void pretence_expect_lookup(struct pretence *pretence)
{
	LOCKED(&pretence->lock);
	pretence->looked_up = false;
}

void pretence_cast(struct pretence *pretence, bool cast)
{
	pretence->actor = cast ? gettid() : 0;
}

bool pretence_is_reached_by(struct pretence *pretence, int fd)
{
	pretence->reached = false;
	return fstatfs(fd, &(struct statfs){ 0 }) == 0 && pretence->reached;
}

static struct kernel *kernel_of(fuse_req_t req)
{
	return fuse_req_userdata(req);
}

static struct pretence *pretence_of(fuse_req_t req)
{
	return kernel_of(req)->pretence;
}

static bool is_acted(fuse_req_t req)
{
	pid_t actor = pretence_of(req)->actor;

	return actor && fuse_req_ctx(req)->pid == actor;
}

static struct item item_of(fuse_req_t req, fuse_ino_t id)
{
	return inodes_item(kernel_of(req)->inodes, id);
}

static void reply_step(fuse_req_t req, const struct echo_step *step)
{
	struct inodes *inodes = kernel_of(req)->inodes;
	struct entry entry = { .item = item_hold(step->item) };

	step->item.ops->recall(step->item, &entry.attributes);
	struct fuse_entry_param reply = inodes_remember(inodes, &entry, 0);
	if (fuse_reply_entry(req, &reply) < 0)
		inodes_forget(inodes, reply.ino, 1);
}

static const struct echo_step *find_step(const struct echo_path *path, fuse_req_t req,
					 fuse_ino_t parent, const char *name)
{
	if (path->count && parent == FUSE_ROOT_ID && streq(name, ELSEWHERE) &&
	    streq(path->steps[0].name, ELSEWHERE))
		return &path->steps[0];
	for (size_t i = 1; i < path->count; i++)
		if (item_equal(path->steps[i - 1].item, item_of(req, parent)) &&
		    streq(path->steps[i].name, name))
			return &path->steps[i];
	return NULL;
}

static bool is_end(const struct echo_path *path, fuse_req_t req, fuse_ino_t parent,
		   const char *name)
{
	return path->count && find_step(path, req, parent, name) == end_of(path);
}

/* False for a name above the sandbox's files. */
static bool act_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct pretence *pretence = pretence_of(req);

	LOCKED(&pretence->lock);
	const struct echo *echo = pretence->echo;
	const struct echo_step *step = NULL;
	if (echo)
		step = find_step(&echo->from, req, parent, name);
	if (echo && !step)
		step = find_step(&echo->at, req, parent, name);

	if (!step && !item_of(req, parent).ops->recall)
		return false;
	/* Any other error would have the kernel drop the name. */
	if (!step) {
		fuse_reply_err(req, EINTR);
		return true;
	}

	if (step == end_of(echo->kind == EVENT_MOVE ? &echo->from : &echo->at))
		pretence->looked_up = true;
	if (!step->item.ops ||
	    (echo->kind == EVENT_CREATE && step == end_of(&echo->at) && !pretence->created))
		fuse_reply_err(req, ENOENT);
	else
		reply_step(req, step);
	return true;
}

static void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	if (!is_acted(req) || !act_lookup(req, parent, name))
		pretence_of(req)->real.lookup(req, parent, name);
}

static void op_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
	struct pretence *pretence = pretence_of(req);
	struct item item = item_of(req, id);
	struct attributes attributes = { 0 };

	if (!is_acted(req) || !item.ops->recall) {
		pretence->real.getattr(req, id, info);
		return;
	}
	item.ops->recall(item, &attributes);

	LOCKED(&pretence->lock);
	pretence->shown_mtime = attributes.stat.st_mtim;
	fuse_reply_attr(req, &attributes.stat, 0);
}

static void op_setattr(fuse_req_t req, fuse_ino_t id, struct stat *wanted, int which,
		       struct fuse_file_info *info)
{
	struct pretence *pretence = pretence_of(req);
	struct item item = item_of(req, id);
	struct attributes attributes = { 0 };

	if (!is_acted(req)) {
		pretence->real.setattr(req, id, wanted, which, info);
		return;
	}
	if (!item.ops->recall) {
		fuse_reply_err(req, EPERM);
		return;
	}
	item.ops->recall(item, &attributes);

	/* The kernel would take a newer time from this reply without dropping its pages. */
	LOCKED(&pretence->lock);
	attributes.stat.st_mtim = pretence->shown_mtime;
	fuse_reply_attr(req, &attributes.stat, 0);
}

static void act_creation(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct pretence *pretence = pretence_of(req);

	LOCKED(&pretence->lock);
	const struct echo *echo = pretence->echo;
	if (!echo || echo->kind != EVENT_CREATE || !is_end(&echo->at, req, parent, name)) {
		fuse_reply_err(req, EPERM);
		return;
	}
	pretence->created = true;
	reply_step(req, end_of(&echo->at));
}

static void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
	if (is_acted(req))
		act_creation(req, parent, name);
	else
		pretence_of(req)->real.mknod(req, parent, name, mode, device);
}

static void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
	if (is_acted(req))
		act_creation(req, parent, name);
	else
		pretence_of(req)->real.mkdir(req, parent, name, mode);
}

static void act_departure(fuse_req_t req)
{
	struct pretence *pretence = pretence_of(req);

	LOCKED(&pretence->lock);
	fuse_reply_err(req, pretence->looked_up ? 0 : EAGAIN);
}

static void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	if (is_acted(req))
		act_departure(req);
	else
		pretence_of(req)->real.unlink(req, parent, name);
}

static void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	if (is_acted(req))
		act_departure(req);
	else
		pretence_of(req)->real.rmdir(req, parent, name);
}

static void op_rename(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
		      const char *new_name, unsigned flags)
{
	if (is_acted(req))
		act_departure(req);
	else
		pretence_of(req)->real.rename(req, parent, name, new_parent, new_name, flags);
}

static void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
	if (!is_acted(req)) {
		pretence_of(req)->real.open(req, id, info);
		return;
	}
	info->fh = NO_HANDLE;
	info->keep_cache = info->noflush = true;
	fuse_reply_open(req, info);
}

static void op_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
	if (info->fh == NO_HANDLE)
		fuse_reply_err(req, 0);
	else
		pretence_of(req)->real.flush(req, id, info);
}

static void op_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
	if (info->fh == NO_HANDLE)
		fuse_reply_err(req, 0);
	else
		pretence_of(req)->real.release(req, id, info);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t room)
{
	if (is_acted(req))
		fuse_reply_err(req, ENODATA);
	else
		pretence_of(req)->real.getxattr(req, id, name, room);
}

static void op_statfs(fuse_req_t req, fuse_ino_t id)
{
	if (!is_acted(req)) {
		pretence_of(req)->real.statfs(req, id);
		return;
	}
	pretence_of(req)->reached = true;
	fuse_reply_statfs(req, &(struct statvfs){ 0 });
}

/* The kernel gives up the locks of whoever closes a file. */
static void op_setlk(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info, struct flock *lock,
		     int sleep)
{
	if (info->fh == NO_HANDLE)
		fuse_reply_err(req, 0);
	else
		pretence_of(req)->real.setlk(req, id, info, lock, sleep);
}

void add_pretence(struct pretence *pretence, struct fuse_lowlevel_ops *ops)
{
	pretence->real = *ops;
	ops->lookup = op_lookup;
	ops->getattr = op_getattr;
	ops->setattr = op_setattr;
	ops->mknod = op_mknod;
	ops->mkdir = op_mkdir;
	ops->unlink = op_unlink;
	ops->rmdir = op_rmdir;
	ops->rename = op_rename;
	ops->open = op_open;
	ops->flush = op_flush;
	ops->release = op_release;
	ops->getxattr = op_getxattr;
	ops->statfs = op_statfs;
	if (ops->setlk)
		ops->setlk = op_setlk;
}
