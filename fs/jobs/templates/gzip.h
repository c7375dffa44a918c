/* A gzip stream in which each stretch is either deflated or, if that would gain little, stored.
 * The same input always gives the same output, so a first run can measure it for a second.
 * Threads: a stream belongs to one thread at a time. */
#pragma once

#include <e2bfs/base/buf.h>

struct gzip;

/* Output is added to `out`, which is borrowed, a stretch at a time. */
struct gzip *gzip_new(struct buf *out);
/* Accepts NULL. */
void gzip_free(struct gzip *gzip);

void gzip_write(struct gzip *gzip, const void *bytes, size_t length);
void gzip_finish(struct gzip *gzip);
