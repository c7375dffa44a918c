/* e2bfs's command line. */
#pragma once

#include <e2bfs/item/mount.h>

struct options {
	const char *source, *mountpoint;
	const char *log; /* Or NULL. */
	bool foreground, debug, help, version;
	struct mount_options mount;
	struct buf fuse;   /* See struct kernel_config. */
	struct buf copies; /* Of each -o, into which the strings above point. */
};

/* *options borrows the arguments. The caller frees it in any case. */
int options_parse(struct call *call, int argc, char **argv, struct options *options);
void options_free(struct options *options);

extern const char options_help[];
