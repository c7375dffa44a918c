/* Operations on open files. */
#include <fcntl.h>
#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/task.h>
#include <e2bfs/base/thread.h>

#include "claims.h"
#include "inodes.h"
#include "reads.h"
#include "streams.h"

/* The reply to a copy counts in 32 bits. */
#define LONGEST_COPY (1UL << 30)

#define SEVERAL_WRITERS (-1)

struct open_file {
	struct list link;
	struct handle *handle;
	fuse_ino_t id;
	bool only_reads;
	/* The opener's, for the requests that the kernel makes on nobody's behalf. */
	bool deferred;
	pid_t batch;
	atomic_bool was_abandoned;
	_Atomic pid_t writer; /* The one thread that has written since the last flush, if so. */
	atomic_bool flushed;  /* Since the last write. */
};

static struct open_file *file_of(const struct fuse_file_info *info)
{
	return (struct open_file *)(uintptr_t)info->fh;
}

struct handle *handle_of(const struct fuse_file_info *info)
{
	return file_of(info)->handle;
}

static struct open_file *register_file(struct request *request, struct handle *handle,
				       struct fuse_file_info *info)
{
	struct open_file *file = NEW(struct open_file);

	file->handle = handle;
	file->deferred = request->call.deferred;
	file->batch = request->call.batch;
	info->fh = (uintptr_t)file;
	info->direct_io = handle->direct;
	info->keep_cache = handle->keep_cache;
	file->only_reads = (info->flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY;
	/* Any close ends its process's fcntl locks. */
	info->noflush = file->only_reads && request->kernel->mount->options.local_locks;

	LOCKED(&request->kernel->lock);
	list_append(&request->kernel->open_files, &file->link);
	return file;
}

static void release_file(struct kernel *kernel, struct call *call, struct open_file *file)
{
	pthread_mutex_lock(&kernel->lock);
	list_remove(&file->link);
	pthread_mutex_unlock(&kernel->lock);

	if (file->handle->ops->poll)
		pollers_forget(kernel->pollers, file->handle);
	call->deferred = file->deferred;
	call->batch = file->batch;
	claims_release(&(struct claimant){ kernel->claims, call, file->handle, file->id });
	file->handle->ops->release(call, file->handle);
	if (call->why[0])
		log_error("%s", call->why);
	free(file);
}

/* For a file that the kernel will never release. */
static void release_orphan(struct kernel *kernel, struct open_file *file, bool closed)
{
	struct mount *mount = kernel->mount;
	struct call call = { .cancelled = !closed, .uid = mount->uid, .gid = mount->gid };

	release_file(kernel, &call, file);
}

void release_all_files(struct kernel *kernel, bool unmounted)
{
	LIST_EACH(file, &kernel->open_files, struct open_file, link)
		release_orphan(kernel, file, unmounted && file->flushed);
}

static int rights_to_open(int flags)
{
	int reading = (flags & O_ACCMODE) != O_WRONLY ? R_OK : 0;

	return reading | ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) ? W_OK : 0);
}

static void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct handle *handle = NULL;
	struct item item;

	int r = request_item(&request, id, &item);
	if (r == 0 && !item.ops->access)
		r = request_check_mode(&request, item, rights_to_open(info->flags));
	if (r == 0)
		r = ASK(item.ops, open, -EACCES, &request.call, item, info->flags, &handle);
	if (r < 0) {
		reply_result(&request, r);
		return;
	}

	struct open_file *file = register_file(&request, handle, info);
	file->id = id;
	inodes_repeat_expiries(request.kernel->inodes);
	if (handle->ops->poll)
		r = reply_stream_open(req, info);
	else
		r = fuse_reply_open(req, info);
	if (r < 0)
		release_orphan(request.kernel, file, false);
}

static void op_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
		      struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct inodes *inodes = request.kernel->inodes;
	struct handle *handle = NULL;
	struct entry entry = { 0 };
	struct item directory;

	int r = request_parent(&request, parent, name, &directory);
	if (r == 0)
		r = request_mask(&request, directory, &mode);
	if (r == 0)
		r = ASK(directory.ops, create, -EPERM, &request.call, directory, name, mode,
			info->flags, &entry, &handle);
	if (r < 0) {
		reply_result(&request, r);
		return;
	}

	struct open_file *file = register_file(&request, handle, info);
	struct fuse_entry_param reply = inodes_remember(inodes, &entry, request.epoch);
	file->id = reply.ino;
	if (fuse_reply_create(req, &reply, info) < 0) {
		release_orphan(request.kernel, file, false);
		inodes_forget(inodes, reply.ino, 1);
	}
}

static void op_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
		    struct fuse_file_info *info)
{
	struct read read = { .handle = handle_of(info), .size = size, .offset = offset };

	request_init(&read.request, req);
	read.request.watch = WATCH_PROCESS;
	read.object = inodes_item(read.request.kernel->inodes, id).object;
	read.nonblocking = read.handle->ops->poll && (info->flags & O_NONBLOCK);
	serve_read(&read);
}

static void reply_written(struct request *request, struct open_file *file, ssize_t result)
{
	pid_t none = 0, pid = request->call.pid ?: SEVERAL_WRITERS;

	if (!atomic_compare_exchange_strong(&file->writer, &none, pid) && none != pid)
		file->writer = SEVERAL_WRITERS;
	file->flushed = false;
	if (result == -EINTR)
		file->was_abandoned = true;
	if (result < 0)
		reply_result(request, (int)result);
	else
		fuse_reply_write(request->req, result);
}

static void op_write(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
		     struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct open_file *file = file_of(info);
	/* The pages of a mapping come through any handle that can write. */
	bool append = !info->writepage && (info->flags & O_APPEND);

	if (file->handle->ops->send) {
		reply_written(&request, file,
			      file->handle->ops->send(&request.call, file->handle, bytes, size,
						      !(info->flags & O_NONBLOCK)));
		return;
	}
	if (info->writepage)
		request.call.deferred = file->deferred;
	int r = ASK(file->handle->ops, write, -EPERM, &request.call, file->handle, bytes, size,
		    offset, append);
	/* The kernel does this only for writes through its cache. O_SYNC includes O_DSYNC. */
	if (r == 0 && file->handle->direct && (info->flags & O_DSYNC))
		r = ASK(file->handle->ops, sync, 0, &request.call, file->handle);
	reply_written(&request, file, r < 0 ? r : (ssize_t)size);
}

static void op_copy_file_range(fuse_req_t req, fuse_ino_t from_id, off_t from_offset,
			       struct fuse_file_info *from_info, fuse_ino_t to_id, off_t to_offset,
			       struct fuse_file_info *to_info, size_t length, int flags)
{
	REQUEST(request, req);
	struct handle *from = handle_of(from_info), *to = handle_of(to_info);
	ssize_t r = -EOPNOTSUPP; /* The kernel then reads and writes. */

	if (from->ops == to->ops && to->ops->copy)
		r = to->ops->copy(&request.call, from, from_offset, to, to_offset,
				  MIN(length, LONGEST_COPY));
	reply_written(&request, file_of(to_info), r);
}

static void op_poll(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info,
		    struct fuse_pollhandle *waiter)
{
	const struct kernel *kernel = fuse_req_userdata(req);

	serve_poll(req, handle_of(info), inodes_item(kernel->inodes, id).object, waiter);
}

static void op_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t length,
			 struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct handle *handle = handle_of(info);

	reply_result(&request, ASK(handle->ops, allocate, -EOPNOTSUPP, &request.call, handle, mode,
				   offset, length));
}

static off_t seek_without_holes(struct request *request, fuse_ino_t id, off_t offset, bool for_hole)
{
	struct item item = inodes_item(request->kernel->inodes, id);
	struct attributes attributes = { 0 };

	int r = item.ops->getattr(&request->call, item, &attributes);
	if (r < 0)
		return r;
	if (offset < 0 || offset >= attributes.stat.st_size)
		return -ENXIO;
	return for_hole ? attributes.stat.st_size : offset;
}

static void op_lseek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence,
		     struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct handle *handle = handle_of(info);
	off_t found;

	if (handle->ops->seek)
		found = handle->ops->seek(&request.call, handle, offset, whence == SEEK_HOLE);
	else
		found = seek_without_holes(&request, id, offset, whence == SEEK_HOLE);
	if (found < 0)
		reply_result(&request, (int)found);
	else
		fuse_reply_lseek(req, found);
}

static void op_fsync(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct handle *handle = handle_of(info);

	reply_result(&request, ASK(handle->ops, sync, 0, &request.call, handle));
}

/* A child that the writer has started closes its copy of the descriptor at exec or exit, which
 * says nothing about whether the file is complete. */
static bool is_bystander(pid_t closer, pid_t writer)
{
	struct task_status closing, writing;

	return writer > 0 && writer != closer && task_status_read(closer, &closing) &&
	       task_status_read(writer, &writing) && closing.process != writing.process;
}

static int flush_file(struct call *call, struct open_file *file)
{
	if (file->only_reads || is_bystander(call->pid, file->writer))
		return 0;
	file->writer = 0;
	file->flushed = true;
	return ASK(file->handle->ops, flush, 0, call, file->handle);
}

static void op_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct open_file *file = file_of(info);
	struct claimant closer = { request.kernel->claims, &request.call, file->handle, id,
				   info->lock_owner };

	request.watch = WATCH_EXIT;
	request.traffic.link = file->handle->link;
	request.waited_before = file->was_abandoned;
	int r = flush_file(&request.call, file);
	int unlocked = claims_close(&closer);
	if (r == 0 && unlocked != -EINTR)
		r = unlocked;

	/* Shells ignore the result of a close, so the log must have every failure. */
	if (r == -EINTR) {
		file->was_abandoned = true;
		log_warning("process %d left before a file that it wrote had arrived",
			    (int)request.call.pid);
	} else if (r < 0 && !log_has_recent_error(request.call.why)) {
		log_error("closing a file failed: %s", call_cause(&request.call, r));
	}
	request.call.why[0] = '\0';
	reply_result(&request, r);
}

static void op_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
	REQUEST(request, req);

	release_file(request.kernel, &request.call, file_of(info));
	fuse_reply_err(req, 0);
}

void add_file_operations(struct fuse_lowlevel_ops *ops)
{
	ops->open = op_open;
	ops->create = op_create;
	ops->read = op_read;
	ops->write = op_write;
	ops->copy_file_range = op_copy_file_range;
	ops->poll = op_poll;
	ops->fallocate = op_fallocate;
	ops->lseek = op_lseek;
	ops->fsync = op_fsync;
	ops->flush = op_flush;
	ops->release = op_release;
}
