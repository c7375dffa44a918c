/* A build context: a local directory, and the only way into it. No path leads out of it, by ".." or
 * by a link, or into an e2bfs mount that stands inside it.
 * Threads: a context is read-only once it is open. */
#pragma once

#include "words.h"

struct context {
	int fd;
	char *path;          /* From "/", with no links and no leading slash. */
	struct words mounts; /* From the context's root. */
};

/* `path` is absolute. It may not lead through `mountpoint`, which may be NULL. */
int context_open(struct call *call, const char *path, const char *mountpoint, struct context **out);
/* Accepts NULL. */
void context_free(struct context *context);
DEFINE_CLEANUP(struct context, context_free)
#define AUTO_CONTEXT AUTO(context_freep) struct context

bool context_is_in_mount(const struct context *context, const char *path);

/* The path without links, which the caller owns, or a negative errno with no sentence. */
int context_resolve(const struct context *context, const char *path, char **out);

/* These give a descriptor for reading, and follow links that stay inside. A path that would leave
 * is -EXDEV. Every failure has a sentence. */
int context_open_file(struct call *call, const struct context *context, const char *path);
int context_open_directory(struct call *call, const struct context *context, const char *path);
