/* A quick encoder of RFC 1951's deflate. e2bfs-guest has its own, since distributions ship no
 * compression library for a cross compiler. e2bfs decodes with ISA-L.
 * Threads: a deflater belongs to one thread at a time. */
#pragma once

#include <e2bfs/base/buf.h>

#define LONGEST_STRETCH (256UL << 10)

struct deflater;

/* For stretches of up to that length, which is LONGEST_STRETCH at most. The caller free()s it. */
struct deflater *deflater_new(size_t longest);

/* Appends blocks for the bytes, which are stored if they do not shrink. The
 * blocks end on a whole byte and refer to nothing before them, so stretches can be strung together.
 */
void deflate_stretch(struct deflater *deflater, const void *bytes, size_t length, struct buf *out);
/* Appends the final block. */
void deflate_finish(struct buf *out);
