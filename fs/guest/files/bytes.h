/* The content of files that are open in earnest.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/base/call.h>
#include <e2bfs/wire/files.h>

/* A run of bytes in a file. The descriptor is borrowed. */
struct span {
	int fd;
	off_t offset, length;
};

struct span span_part(struct span span, off_t offset, off_t length);

/* -ESTALE if the file ends first. */
int span_read(struct span span, void *buffer);
/* Keeps holes where it can, and gives up if the call is cancelled. */
int span_copy(struct call *call, struct span from, int to, off_t offset);
/* Fills the holes that a copy to the start of a file would fill, so that it needs no more room. */
int span_reserve(struct span from, int to);

/* Sends all from the first extent to the last on its way to the disk. A rename over another file
 * waits while ext4 does that for whatever is left. */
void start_writeback(int fd, struct extent first, struct extent last);

/* -ESTALE if the file is shorter than that. */
int fingerprint_take(int fd, off_t size, struct fingerprint *fingerprint);
bool fingerprint_holds(int fd, const struct fingerprint *fingerprint);
