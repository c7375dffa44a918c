/* Gzip streams. Threads: a stream belongs to one thread at a time. */
#pragma once

#include <stdbool.h>

#include <e2bfs/base/buf.h>

struct gzip;

struct gzip *gzip_compressor(void);
struct gzip *gzip_decompressor(void);
/* Accepts NULL. */
void gzip_free(struct gzip *gzip);
DEFINE_CLEANUP(struct gzip, gzip_free)

/* Adds to `out` whatever is ready; with `last`, all that is left. */
void gzip_compress(struct gzip *gzip, const void *bytes, size_t length, bool last, struct buf *out);
void gzip_compress_whole(const void *bytes, size_t length, struct buf *out);

/* Borrows the bytes until gzip_read() has returned 0. */
void gzip_feed(struct gzip *gzip, const void *bytes, size_t length);
/* Returns how many bytes it stored, or -EINVAL. */
ssize_t gzip_read(struct gzip *gzip, void *bytes, size_t room);
bool gzip_has_header(const struct gzip *gzip);
bool gzip_is_complete(const struct gzip *gzip);
