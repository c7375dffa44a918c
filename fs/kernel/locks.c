/* flock(2) and fcntl(2) locks. Those on directories never leave the kernel. */
#include <fcntl.h>
#include <sys/file.h>

#include "claims.h"
#include "inodes.h"
#include "request.h"

static const short range_types[STRENGTHS] = { F_UNLCK, F_RDLCK, F_WRLCK };

static enum lock_strength strength_of(bool shared, bool exclusive)
{
	if (exclusive)
		return STRENGTH_EXCLUSIVE;
	return shared ? STRENGTH_SHARED : STRENGTH_NONE;
}

static struct lock_range range_of(const struct flock *lock)
{
	return (struct lock_range){
		.strength = strength_of(lock->l_type == F_RDLCK, lock->l_type == F_WRLCK),
		.first = lock->l_start,
		.last = lock->l_len ? lock->l_start + (lock->l_len - 1) : INT64_MAX,
	};
}

static struct claimant claimant_of(struct request *request, fuse_ino_t id,
				   const struct fuse_file_info *info)
{
	return (struct claimant){
		.claims = request->kernel->claims,
		.call = &request->call,
		.handle = handle_of(info),
		.inode = id,
		.owner = info->lock_owner,
	};
}

/* Those that a mapping has changed are written to us first. */
static void drop_pages(struct request *request, const struct claimant *who)
{
	struct inodes *inodes = request->kernel->inodes;

	if (who->handle->ops->lock)
		inodes_drop_pages(inodes, inodes_item(inodes, who->inode), 0);
}

static void set_lock(struct request *request, const struct claimant *who, struct lock_range range,
		     bool waits)
{
	if (range.strength != STRENGTH_EXCLUSIVE && claims_exist(who))
		drop_pages(request, who);
	if (waits && range.strength != STRENGTH_NONE)
		request->watch = WATCH_ANY_SIGNAL;

	int r = claims_set(who, range, waits);
	/* The kernel would keep them unless the file's size or time had changed. */
	if (r > 0)
		drop_pages(request, who);
	reply_result(request, r);
}

static void op_getlk(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info, struct flock *lock)
{
	REQUEST(request, req);
	struct claimant who = claimant_of(&request, id, info);
	struct lock_range range = range_of(lock);
	int r = 0;

	if (range.strength != STRENGTH_NONE)
		r = claims_test(&who, &range, &lock->l_pid);
	if (r < 0) {
		reply_result(&request, r);
		return;
	}
	lock->l_type = range_types[range.strength];
	lock->l_start = range.first;
	lock->l_len = range.last == INT64_MAX ? 0 : range.last - range.first + 1;
	fuse_reply_lock(req, lock);
}

static void op_setlk(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info, struct flock *lock,
		     int waits)
{
	REQUEST(request, req);
	struct claimant who = claimant_of(&request, id, info);

	who.process = lock->l_pid;
	set_lock(&request, &who, range_of(lock), waits);
}

static void op_flock(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info, int operation)
{
	REQUEST(request, req);
	struct claimant who = claimant_of(&request, id, info);
	enum lock_strength strength = strength_of(operation & LOCK_SH, operation & LOCK_EX);

	who.is_flock = true;
	set_lock(&request, &who, WHOLE_FILE(strength), !(operation & LOCK_NB));
}

void add_lock_operations(struct fuse_lowlevel_ops *ops)
{
	ops->getlk = op_getlk;
	ops->setlk = op_setlk;
	ops->flock = op_flock;
}
