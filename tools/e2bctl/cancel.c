/* e2bctl cancel. */
#include <fcntl.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>

#include "e2bctl.h"

/* The mount is asked to resolve a path, since looking it up could wait for the network. */
static int write_path(struct call *call, const char *mountpoint, const char *path)
{
	AUTO_FREE char *line = xasprintf("%s\n", path);
	AUTO_CLOSE int fd = open_in_mount(call, mountpoint, "cancel", O_WRONLY);

	return fd < 0 ? fd : write_all(fd, line, strlen(line));
}

static int cancel(struct call *call, const char *mountpoint, const char *path)
{
	AUTO_FREE char *here = getcwd(NULL, 0);
	int r = -ENOENT;

	if (strchr(path, '\n'))
		return fail(call, -EINVAL,
			    "cannot name a path with a newline: cancel its directory");
	if (path[0] != '/' && here) {
		AUTO_FREE char *absolute = xasprintf("%s/%s", here, path);
		r = write_path(call, mountpoint, absolute);
	}
	if (r == -ENOENT)
		r = write_path(call, mountpoint, path);
	if (r == -ENOENT)
		return fail(call, r, "%s is not being transferred: e2bctl status lists what is",
			    path);
	return r;
}

int command_cancel(struct call *call, const char *mountpoint, int argc, char **argv)
{
	int result = 0;

	if (argc < 2)
		return usage_error();
	for (int i = 1; i < argc; i++) {
		int r = cancel(call, mountpoint, argv[i]);
		if (r < 0) {
			log_error("%s", call_cause(call, r));
			result = EXIT_FAILURE;
		}
	}
	return result;
}
