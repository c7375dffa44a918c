/* Serves a tree of items to the kernel, through libfuse.
 * Threads: call these on the main thread, in this order. */
#pragma once

#include <e2bfs/item/mount.h>

struct kernel;

/* Whether mounting there can work. Gives the mount point's true path, which the caller owns. */
int kernel_check(struct call *call, const char *path, char **mountpoint);

/* Borrows the mount, and becomes its notifier. */
struct kernel *kernel_new(struct mount *mount);

struct kernel_config {
	struct item root;
	const char *name;         /* For /proc/mounts. */
	const char *fuse_options; /* Each followed by a comma, and escaped as libfuse wants. */
};

/* From now on INT, TERM and HUP end the mount. Calls wait until it is served. */
int kernel_mount(struct call *call, struct kernel *kernel, const struct kernel_config *config);

/* Serves until a signal or an unmount. It then ends the calls that wait, unmounts, releases every
 * handle and drops every item. */
int kernel_serve(struct call *call, struct kernel *kernel);

/* Accepts NULL. Nothing may use the mount's notifier afterwards. */
void kernel_free(struct kernel *kernel);
