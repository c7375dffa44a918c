/* Mounting, serving and unmounting. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>

#include "claims.h"
#include "handshake.h"
#include "inodes.h"
#include "pretence.h"
#include "reads.h"
#include "replay.h"
#include "signals.h"
#include "streams.h"

/* Calls that wait through an outage each hold a thread, and status.json must still get one. */
#define MOST_THREADS 8192
#define IDLE_THREADS 12

static int check_device(struct call *call)
{
	AUTO_CLOSE int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);

	if (fd >= 0)
		return 0;
	if (errno == EACCES)
		return fail(call, -errno,
			    "you may not open /dev/fuse: as root, run \"chmod 666 /dev/fuse\"");
	return fail(call, -errno,
		    "cannot open /dev/fuse (%m): run \"modprobe fuse\", or give the container "
		    "--device /dev/fuse --cap-add SYS_ADMIN");
}

static bool is_fuse_root(const char *path, const struct statx *status)
{
	struct statfs filesystem;

	return (status->stx_attributes & STATX_ATTR_MOUNT_ROOT) && statfs(path, &filesystem) == 0 &&
	       filesystem.f_type == FUSE_SUPER_MAGIC;
}

static int check_mount_point(struct call *call, const char *path)
{
	struct statx status;

	if (is_e2bfs_mount(path))
		return fail(call, -EBUSY,
			    "e2bfs is already mounted on %s: choose another directory, or run "
			    "\"e2bctl -m %s unmount\"",
			    path, path);
	if (statx(AT_FDCWD, path, AT_NO_AUTOMOUNT, STATX_TYPE, &status) < 0)
		return fail(call, -errno, "cannot use the mount point %s (%m): choose another",
			    path);
	if (!S_ISDIR(status.stx_mode))
		return fail(call, -ENOTDIR, "the mount point %s is a file: give a directory", path);
	if (is_fuse_root(path, &status))
		return fail(call, -EBUSY,
			    "something is already mounted on %s: choose another directory, or run "
			    "\"fusermount3 -u %s\"",
			    path, path);
	if (geteuid() != 0 && access(path, W_OK | X_OK) < 0)
		return fail(call, -errno, "you may not mount on %s (%m): give a directory of yours",
			    path);
	return 0;
}

int kernel_check(struct call *call, const char *path, char **mountpoint)
{
	AUTO_FREE char *resolved = resolve_mount_point(path);

	if (!resolved && errno == ENOENT)
		return fail(call, -ENOENT, "the mount point %s does not exist: make it with mkdir",
			    path);
	if (!resolved)
		return fail(call, -errno, "cannot use the mount point %s (%m): choose another",
			    path);

	int r = check_mount_point(call, resolved);
	if (r == 0)
		r = check_device(call);
	if (r == 0)
		*mountpoint = TAKE(resolved);
	return r;
}

static void wake(void *context, const void *object)
{
	parking_wake(((struct kernel *)context)->parking, object);
	pollers_wake(((struct kernel *)context)->pollers, object);
}

static void expire(void *context, const struct item *item)
{
	inodes_expire(((struct kernel *)context)->inodes, item);
}

static void lengthen(void *context, struct item file, off_t size, char last)
{
	inodes_lengthen(((struct kernel *)context)->inodes, file, size, last);
}

static void forget(void *context, struct item directory, const char *name)
{
	inodes_drop_name(((struct kernel *)context)->inodes, directory, name);
}

static void drop_pages(void *context, struct item file, off_t from)
{
	inodes_drop_pages(((struct kernel *)context)->inodes, file, from);
}

static void echo(void *context, struct echo echo)
{
	replay_add(((struct kernel *)context)->replay, echo);
}

static void find_watched(void *context, struct buf *inodes)
{
	replay_find_watched(((struct kernel *)context)->replay, inodes);
}

struct kernel *kernel_new(struct mount *mount)
{
	struct kernel *kernel = NEW(struct kernel);

	kernel->mount = mount;
	kernel->inodes = inodes_new();
	kernel->claims = claims_new();
	kernel->parking = parking_new();
	kernel->pollers = pollers_new();
	kernel->pretence = pretence_new();
	kernel->replay = replay_new(mount, kernel->pretence);
	pthread_mutex_init(&kernel->lock, NULL);
	list_init(&kernel->open_files);
	list_init(&kernel->open_directories);
	mount->notifier = (struct mount_notifier){
		.wake = wake,
		.expire = expire,
		.lengthen = lengthen,
		.forget = forget,
		.drop_pages = drop_pages,
		.echo = echo,
		.find_watched = find_watched,
		.context = kernel,
	};
	return kernel;
}

void kernel_free(struct kernel *kernel)
{
	if (!kernel)
		return;

	claims_free(kernel->claims);
	parking_free(kernel->parking);
	pollers_free(kernel->pollers);
	replay_free(kernel->replay);
	pretence_free(kernel->pretence);
	inodes_free(kernel->inodes);
	free(kernel);
}

static PRINTF(2, 0) void log_for_libfuse(enum fuse_log_level level, const char *format,
					 va_list arguments)
{
	AUTO_FREE char *message = xvasprintf(format, arguments);
	int length = (int)strlen(message) - ends_with(message, "\n");

	log_message(level == FUSE_LOG_DEBUG ? LOG_DEBUG : LOG_WARNING, "%.*s", length, message);
}

static struct fuse_session *new_session(struct kernel *kernel, const struct kernel_config *config)
{
	AUTO_FREE char *name = xasprintf("fsname=%s", config->name);
	/* The sandbox says what its user may do, but only the kernel can tell our users apart. */
	AUTO_FREE char *options =
		xasprintf("-o%s%snosuid,nodev,subtype=e2bfs", config->fuse_options,
			  kernel->mount->options.shared ? "default_permissions," : "");
	struct fuse_lowlevel_ops ops = { 0 };

	add_handshake(&ops);
	add_name_operations(&ops);
	add_file_operations(&ops);
	add_directory_operations(&ops);
	add_xattr_operations(&ops);
	if (!kernel->mount->options.local_locks)
		add_lock_operations(&ops);
	add_pretence(kernel->pretence, &ops);
	fuse_opt_add_opt_escaped(&options, name);

	char *words[] = { "e2bfs", options, NULL };
	struct fuse_args arguments = FUSE_ARGS_INIT(2, words);
	struct fuse_session *session = fuse_session_new(&arguments, &ops, sizeof(ops), kernel);
	fuse_opt_free_args(&arguments);
	return session;
}

static bool mount_session(struct kernel *kernel, const struct kernel_config *config)
{
	struct fuse_session *session = new_session(kernel, config);
	if (!session)
		return false;

	signals_catch(session, &kernel->mount->stopping);
	if (fuse_session_mount(session, kernel->mount->mountpoint) < 0) {
		signals_restore();
		fuse_session_destroy(session);
		return false;
	}
	kernel->session = session;
	return true;
}

static int explain_refusal(struct call *call, const char *mountpoint, int complaints)
{
	char text[256] = "";
	const char *fix = "";

	pread_all(complaints, text, sizeof(text) - 1, 0);
	*strchrnul(text, '\n') = '\0';
	if (strstr(text, "exec fusermount3"))
		fix = ": install fuse3";
	else if (strstr(text, "not permitted") || strstr(text, "Permission denied"))
		fix = ": a container needs --cap-add SYS_ADMIN --security-opt apparmor=unconfined";
	return fail(call, -EPERM, "cannot mount on %s (%s)%s", mountpoint, text, fix);
}

int kernel_mount(struct call *call, struct kernel *kernel, const struct kernel_config *config)
{
	/* libfuse and fusermount3 complain on standard error, and we want one sentence. */
	AUTO_CLOSE int complaints = memfd_create("complaints", MFD_CLOEXEC);
	AUTO_CLOSE int saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

	dup2(complaints, STDERR_FILENO);
	bool mounted = mount_session(kernel, config);
	dup2(saved, STDERR_FILENO);
	if (!mounted)
		return explain_refusal(call, kernel->mount->mountpoint, complaints);

	fuse_set_log_func(log_for_libfuse);
	prepare_handshake(kernel);
	inodes_open(kernel->inodes, kernel->session, config->root);
	replay_open(kernel->replay);
	return 0;
}

static void end_session(struct kernel *kernel, bool unmounted)
{
	kernel->mount->stopping = true;
	/* The loop has cleared this, without which libfuse would complain of late replies. */
	fuse_session_exit(kernel->session);
	parking_close(kernel->parking);
	release_all_files(kernel, unmounted);
	release_all_directories(kernel);
	inodes_close(kernel->inodes);
	fuse_session_unmount(kernel->session);
	signals_restore();
	fuse_session_destroy(TAKE(kernel->session));
	replay_close(kernel->replay);
}

int kernel_serve(struct call *call, struct kernel *kernel)
{
	struct fuse_loop_config *loop = must_have(fuse_loop_cfg_create());

	fuse_loop_cfg_set_max_threads(loop, MOST_THREADS);
	fuse_loop_cfg_set_idle_threads(loop, IDLE_THREADS);
	int r = fuse_session_loop_mt(kernel->session, loop);
	fuse_loop_cfg_destroy(loop);

	end_session(kernel, r == 0 && !signals_caught());
	return r < 0 ? fail(call, r, "the connection to the kernel broke: %s", strerror(-r)) : 0;
}
