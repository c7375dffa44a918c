/* A gzip stream in which each stretch is either deflated or, if that would gain little, stored.
 * The same input always gives the same output, so a first run can measure it for a second.
 * Threads: a stream belongs to one thread at a time. */
#pragma once

#include <stdbool.h>

#include <e2bfs/base/buf.h>

struct gzip;

/* These are ISA-L's levels. Its best comes to 1.1 to 1.25 times the size of gzip -6. */
enum gzip_effort {
	GZIP_QUICK = 2,
	GZIP_TIGHT = 3,
};

/* Output is added to `out`, which is borrowed, a stretch at a time. */
struct gzip *gzip_new(struct buf *out, enum gzip_effort effort);
/* Accepts NULL. */
void gzip_free(struct gzip *gzip);

void gzip_write(struct gzip *gzip, const void *bytes, size_t length);
/* Ends the stretch. The stream then holds no buffer. */
void gzip_flush(struct gzip *gzip);
void gzip_finish(struct gzip *gzip);

/* The percentage that deflating these bytes saves. */
unsigned deflate_gain(const void *bytes, size_t length);

/* Replaces the content of *out. False unless the bytes are a bare deflate stream of exactly `size`,
 * and no more than that is ever written. */
bool inflate_exactly(const void *bytes, size_t length, size_t size, struct buf *out);
