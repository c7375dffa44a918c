/* e2bctl unmount. */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#include <e2bfs/base/detach.h>
#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#include "e2bctl.h"
#include "meter.h"

#define EXIT_WAIT_MS 10000
#define FORCED_EXIT_WAIT_MS 2000
#define BUSY_ATTEMPTS 5
#define BUSY_PAUSE_MS 50

/* A descriptor for the mount's process, or -1. In another PID namespace its number means nothing.
 */
static int open_daemon(json_object *status)
{
	int64_t pid = json_get_int(status, "pid", 0);
	AUTO_FREE char *path = xasprintf("/proc/%" PRId64 "/comm", pid);
	char name[32];

	read_small_file(path, name, sizeof(name));
	return streq(name, "e2bfs\n") ? (int)syscall(SYS_pidfd_open, (pid_t)pid, 0) : -1;
}

static bool await_exit(int daemon, int milliseconds)
{
	return daemon < 0 ||
	       poll(&(struct pollfd){ .fd = daemon, .events = POLLIN }, 1, milliseconds) > 0;
}

static void signal_daemon(int daemon, int number)
{
	if (daemon >= 0)
		syscall(SYS_pidfd_send_signal, daemon, number, NULL, 0);
}

/* A file that has just been closed keeps the mount busy for a moment. */
static int detach_if_unused(struct call *call, const char *mountpoint)
{
	for (int attempt = 0; attempt < BUSY_ATTEMPTS; attempt++) {
		int r = detach_mount(call, mountpoint, false);
		if (r != -EBUSY)
			return r;
		poll(NULL, 0, BUSY_PAUSE_MS);
	}
	return fail(call, -EBUSY,
		    "%s is in use: leave it and close its files (see fuser -vm), or add --force",
		    mountpoint);
}

static int unmount_by_force(struct call *call, const char *mountpoint, json_object *status)
{
	AUTO_CLOSE int daemon = open_daemon(status);
	int64_t pending = json_get_int(status, "pending_changes", 0);

	int r = detach_mount(call, mountpoint, true);
	if (r < 0)
		return r;
	signal_daemon(daemon, SIGTERM);
	if (!await_exit(daemon, FORCED_EXIT_WAIT_MS))
		signal_daemon(daemon, SIGKILL);
	if (pending || json_get_int(status, "unreported_failures", 0))
		return fail(call, -EIO, "%s is unmounted, but some changes may not have arrived",
			    mountpoint);
	return 0;
}

static int unmount_in_order(struct call *call, const char *mountpoint)
{
	AUTO_JSON *status = NULL;
	struct meter *meter = meter_start(mountpoint);

	int code = sync_mount(call, mountpoint);
	meter_stop(meter);
	int r;
	if (code < 0)
		r = code;
	else
		r = read_status(call, mountpoint, &status);
	if (r < 0)
		return r;
	if (code != 0 && json_get_int(status, "pending_changes", 0))
		return fail(call, -EBUSY,
			    "changes still wait, so %s stays mounted: try again, or add --force",
			    mountpoint);

	AUTO_CLOSE int daemon = open_daemon(status);
	r = detach_if_unused(call, mountpoint);
	if (r < 0)
		return r;
	await_exit(daemon, EXIT_WAIT_MS);
	return code;
}

int command_unmount(struct call *call, const char *mountpoint, int argc, char **argv)
{
	bool force = argc == 2 && (streq(argv[1], "--force") || streq(argv[1], "-f"));
	AUTO_JSON *status = NULL;

	if (argc != 1 && !force)
		return usage_error();
	if (chdir("/") < 0)
		return -errno;

	int r = read_status(&(struct call){ 0 }, mountpoint, &status);
	if (force || r == -ENOTCONN)
		return unmount_by_force(call, mountpoint, status);
	return unmount_in_order(call, mountpoint);
}
