#include "request.h"

#include <limits.h>
#include <signal.h>
#include <string.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/task.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/tree/batch.h>

#include "inodes.h"

#define LOOK_INTERVAL 0.05 /* Seconds. */
#define OWNER_SHIFT 6

/* For how many seconds of silence the close of an exiting process waits. A request is silent for
 * about one once the buffers on the way have taken it, but whoever kills wants an end. */
#define EXIT_SILENCE 3.0
#define KILLED_SILENCE 1.0
#define ABANDONED_SILENCE 0.3

#define STOP_SIGNALS                                                                               \
	(SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGQUIT))

static double silence_limit(const struct request *request)
{
	if (request->waited_before)
		return ABANDONED_SILENCE;
	return task_was_killed(request->call.pid) ? KILLED_SILENCE : EXIT_SILENCE;
}

static bool caller_has_left(struct request *request)
{
	bool interrupted = fuse_req_interrupted(request->req);
	struct task_status task;

	if (request->watch == WATCH_ANY_SIGNAL)
		return interrupted;
	if (!interrupted && request->watch == WATCH_INTERRUPT)
		return false;
	/* The signals of a caller that we cannot see may be fatal, and it must not hang. */
	if (!task_status_read(request->call.pid, &task))
		return interrupted || (request->watch == WATCH_PROCESS && request->call.pid > 0 &&
				       kill(request->call.pid, 0) < 0 && errno == ESRCH);
	if (task.exiting)
		return request->watch != WATCH_EXIT ||
		       link_silence(&request->traffic) >= silence_limit(request);
	return task.fatal != 0;
}

static bool is_abandoned(struct call *call)
{
	struct request *request = CONTAINER_OF(call, struct request, call);
	double now = monotonic_now();

	/* libfuse tells of an unmount only after every request has been answered. */
	if (fuse_session_exited(request->kernel->session))
		request->kernel->mount->stopping = true;

	if (!request->caller_left && now >= request->next_look) {
		request->next_look = now + LOOK_INTERVAL;
		request->caller_left = caller_has_left(request);
	}
	return request->caller_left;
}

void request_init(struct request *request, fuse_req_t req)
{
	const struct fuse_ctx *caller = fuse_req_ctx(req);
	struct kernel *kernel = fuse_req_userdata(req);
	struct mount *mount = kernel->mount;
	pid_t batch = batches_leader_of(mount->batches, caller->pid);
	double now = monotonic_now();

	*request = (struct request){
		.call.abandoned = is_abandoned,
		.call.stop = &mount->stopping,
		.call.pid = caller->pid,
		.call.uid = caller->uid,
		.call.gid = caller->gid,
		.call.began = now,
		.call.batch = batch,
		.call.deferred = mount->options.writeback || batch,
		.kernel = kernel,
		.req = req,
		.epoch = inodes_epoch(kernel->inodes),
		.next_look = now + LOOK_INTERVAL,
	};
}

bool request_is_told_to_stop(struct request *request)
{
	struct task_status task;

	if (!fuse_req_interrupted(request->req))
		return false;
	return !task_status_read(request->call.pid, &task) || task.exiting || task.fatal ||
	       (task.pending & STOP_SIGNALS);
}

int request_item(struct request *request, fuse_ino_t id, struct item *out)
{
	*out = inodes_item(request->kernel->inodes, id);
	return out->ops->shared || request->call.uid == request->kernel->mount->uid ? 0 : -EACCES;
}

int request_check_mode(struct request *request, struct item item, int wanted)
{
	struct attributes attributes = { 0 };

	int r = item.ops->getattr(&request->call, item, &attributes);
	if (r < 0)
		return r;

	mode_t mode = attributes.stat.st_mode;
	if (request->call.uid == 0)
		mode |= S_IRUSR | S_IWUSR | (S_ISDIR(mode) ? S_IXUSR : 0);
	return ((int)(mode >> OWNER_SHIFT) & wanted) == wanted ? 0 : -EACCES;
}

int request_parent(struct request *request, fuse_ino_t id, const char *name, struct item *out)
{
	int r = request_item(request, id, out);

	return r == 0 && strlen(name) > NAME_MAX ? -ENAMETOOLONG : r;
}

int request_mask(struct request *request, struct item directory, mode_t *mode)
{
	mode_t umask = fuse_req_ctx(request->req)->umask;
	int mask = ASK(directory.ops, creation_mask, (int)umask, &request->call, directory, umask);

	if (mask < 0)
		return mask;
	*mode &= ~mask;
	return 0;
}

static bool is_ordinary_answer(int error)
{
	return error == EINTR || error == ENOENT || error == EEXIST || error == ENOTEMPTY ||
	       error == ENOTDIR || error == EISDIR || error == EXDEV || error == ENODATA;
}

void request_log(struct request *request, int result)
{
	const char *sentence = request->call.why;

	if (result < 0 && *sentence && !is_ordinary_answer(-result) &&
	    !log_has_recent_error(sentence))
		log_error("%s", sentence);
}

/* The kernel takes ENOSYS to mean "never ask again", and refuses numbers that are no errno. */
static int errno_for_kernel(int result)
{
	if (result >= 0)
		return 0;
	return result == -ENOSYS ? EOPNOTSUPP : result < -EHWPOISON ? EIO : -result;
}

void reply_result(struct request *request, int result)
{
	request_log(request, result);
	fuse_reply_err(request->req, errno_for_kernel(result));
}

void reply_attributes(struct request *request, int result, fuse_ino_t id,
		      const struct attributes *attributes)
{
	if (result < 0) {
		reply_result(request, result);
		return;
	}

	double lease =
		inodes_lease(request->kernel->inodes, id, attributes->valid_for, request->epoch);
	fuse_reply_attr(request->req, &attributes->stat, lease);
}

void reply_entry(struct request *request, int result, const struct entry *entry)
{
	struct inodes *inodes = request->kernel->inodes;

	if (result < 0) {
		reply_result(request, result);
		return;
	}

	struct fuse_entry_param reply = inodes_remember(inodes, entry, request->epoch);
	/* The kernel will send no forget for an entry that it never received. */
	if (fuse_reply_entry(request->req, &reply) < 0)
		inodes_forget(inodes, reply.ino, 1);
}
