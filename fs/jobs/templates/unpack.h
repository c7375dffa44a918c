/* ADD of an archive. The server unpacks none, so it is copied aside, and a script does that.
 * Threads: call from any thread. */
#pragma once

#include "context.h"

/* Not in /tmp, which is emptied when a build goes on from a cached step. */
#define UNPACK_DIRECTORY "/var/tmp/e2bfs-add"
#define UNPACK_NAME "archive"

/* Returns 1 for what Docker unpacks: a tar, by its content, which may be compressed. *program is
 * then what tar needs for it that an image may lack, or NULL. */
int unpack_recognize(struct call *call, const struct context *context, const char *path,
		     const char **program);

/* Both arguments are fit to stand between double quotes, and `owner` may be empty. The caller owns
 * the result. */
char *unpack_script(const char *destination, const char *owner);
