/* Open files that are streams (see struct handle_ops): they have no position, and can be polled.
 * Threads: call from any thread. The pollers' lock is never held across a call into the tree. */
#pragma once

#include "layer.h"

/* Like fuse_reply_open(). */
int reply_stream_open(fuse_req_t req, const struct fuse_file_info *info);

struct pollers *pollers_new(void);
void pollers_free(struct pollers *pollers);

/* Tells those who poll the object's streams to look again. */
void pollers_wake(struct pollers *pollers, const void *object);
/* Before the handle is released. */
void pollers_forget(struct pollers *pollers, const struct handle *handle);

/* The object is that of the handle's item. Takes `waiter`, which may be NULL. */
void serve_poll(fuse_req_t req, struct handle *handle, const void *object,
		struct fuse_pollhandle *waiter);
