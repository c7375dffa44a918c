#include "gzip.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define STORED_BLOCK_LIMIT 65535UL
#define STRETCH_SIZE (8 * STORED_BLOCK_LIMIT)
/* ISA-L's best: 1.1 to 1.25 times the size of gzip -6, in a fraction of its time. */
#define LEVEL 3
#define SAMPLE_COUNT 16
#define SAMPLE_SIZE 1024UL

struct gzip {
	struct buf *out;
	uint32_t crc, total; /* The format keeps the total modulo 2^32. */
	size_t filled;
	uint8_t stretch[STRETCH_SIZE];
	struct isal_zstream deflater;
	uint8_t workspace[ISAL_DEF_LVL3_DEFAULT];
};

struct gzip *gzip_new(struct buf *out)
{
	/* Deflate, no name, no time, made on Unix. */
	static const uint8_t header[] = { 0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3 };
	struct gzip *gzip = NEW(struct gzip);

	gzip->out = out;
	buf_add(out, header, sizeof(header));
	return gzip;
}

void gzip_free(struct gzip *gzip)
{
	free(gzip);
}

static void add_little_endian(struct buf *out, uint32_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		buf_putc(out, (char)(value >> 8 * i));
}

static void add_stored_block(struct buf *out, const uint8_t *bytes, size_t length, bool is_last)
{
	buf_putc(out, is_last);
	add_little_endian(out, length, 2);
	add_little_endian(out, ~length, 2);
	buf_add(out, bytes, length);
}

/* Deflates into the room after the output. Returns the length, or 0 if under 3% would be saved. */
static size_t try_deflate(struct gzip *gzip, uint8_t *bytes, size_t length)
{
	struct isal_zstream *deflater = &gzip->deflater;

	isal_deflate_stateless_init(deflater);
	deflater->level = LEVEL;
	deflater->level_buf = gzip->workspace;
	deflater->level_buf_size = sizeof(gzip->workspace);
	deflater->flush = FULL_FLUSH; /* End on a whole byte, where any block may follow. */
	deflater->next_in = bytes;
	deflater->avail_in = length;
	deflater->next_out = (uint8_t *)buf_reserve(gzip->out, length);
	deflater->avail_out = length - length / 32;
	return isal_deflate_stateless(deflater) == COMP_OK ? deflater->total_out : 0;
}

/* Samples tell model weights from source code for a thirtieth of what deflating them costs. */
static bool looks_compressible(struct gzip *gzip)
{
	uint8_t samples[SAMPLE_COUNT][SAMPLE_SIZE];

	if (gzip->filled <= sizeof(samples))
		return true;
	for (size_t i = 0; i < SAMPLE_COUNT; i++)
		memcpy(samples[i], gzip->stretch + i * (gzip->filled / SAMPLE_COUNT), SAMPLE_SIZE);
	return try_deflate(gzip, (uint8_t *)samples, sizeof(samples)) > 0;
}

static void flush_stretch(struct gzip *gzip)
{
	size_t length = gzip->filled;
	size_t deflated = looks_compressible(gzip) ? try_deflate(gzip, gzip->stretch, length) : 0;

	buf_truncate(gzip->out, gzip->out->length + deflated);
	for (size_t at = 0; !deflated && at < length; at += STORED_BLOCK_LIMIT)
		add_stored_block(gzip->out, gzip->stretch + at,
				 MIN(length - at, STORED_BLOCK_LIMIT), false);

	gzip->crc = crc32_gzip_refl(gzip->crc, gzip->stretch, length);
	gzip->total += length;
	gzip->filled = 0;
}

void gzip_write(struct gzip *gzip, const void *bytes, size_t length)
{
	for (size_t at = 0, step; at < length; at += step) {
		if (gzip->filled == STRETCH_SIZE)
			flush_stretch(gzip);
		step = MIN(length - at, STRETCH_SIZE - gzip->filled);
		memcpy(gzip->stretch + gzip->filled, (const char *)bytes + at, step);
		gzip->filled += step;
	}
}

void gzip_finish(struct gzip *gzip)
{
	if (gzip->filled > 0)
		flush_stretch(gzip);
	add_stored_block(gzip->out, gzip->stretch, 0, true);
	add_little_endian(gzip->out, gzip->crc, 4);
	add_little_endian(gzip->out, gzip->total, 4);
}
