#include <e2bfs/net/gzip.h>

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <string.h>
#include <sys/param.h>

#define STORED_BLOCK_LIMIT 65535UL
#define STRETCH_SIZE (8 * STORED_BLOCK_LIMIT)
#define SAMPLE_COUNT 16
#define SAMPLE_SIZE 1024UL

struct gzip {
	struct buf *out;
	uint32_t crc, total; /* The format keeps the total modulo 2^32. */
	enum gzip_effort effort;
	struct buf stretch;
};

struct deflater {
	struct isal_zstream stream;
	uint8_t workspace[ISAL_DEF_LVL3_DEFAULT];
};

struct gzip *gzip_new(struct buf *out, enum gzip_effort effort)
{
	/* Deflate, no name, no time, made on Unix. */
	static const uint8_t header[] = { 0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3 };
	struct gzip *gzip = NEW(struct gzip);

	gzip->out = out;
	gzip->effort = effort;
	buf_add(out, header, sizeof(header));
	return gzip;
}

void gzip_free(struct gzip *gzip)
{
	if (gzip)
		buf_free(&gzip->stretch);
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

/* Deflates into the room after the output. Returns the length, or 0 if too little would be saved.
 */
static size_t try_deflate(enum gzip_effort effort, const void *bytes, size_t length,
			  struct buf *out)
{
	/* What lies in the workspace can change the output, and a context is packed twice. */
	AUTO_FREE struct deflater *deflater = NEW(struct deflater);
	struct isal_zstream *stream = &deflater->stream;

	isal_deflate_stateless_init(stream);
	stream->level = effort;
	stream->level_buf = deflater->workspace;
	stream->level_buf_size = sizeof(deflater->workspace);
	stream->flush = FULL_FLUSH; /* End on a whole byte, where any block may follow. */
	stream->next_in = (uint8_t *)bytes;
	stream->avail_in = length;
	stream->next_out = (uint8_t *)buf_reserve(out, length);
	stream->avail_out = length - length / 32;
	return isal_deflate_stateless(stream) == COMP_OK ? stream->total_out : 0;
}

unsigned deflate_gain(const void *bytes, size_t length)
{
	AUTO_BUF scratch = { 0 };
	size_t deflated = try_deflate(GZIP_QUICK, bytes, length, &scratch);

	return deflated ? 100 - deflated * 100 / length : 0;
}

/* Samples tell model weights from source code for a fraction of what deflating them costs. */
static bool looks_compressible(const struct buf *stretch)
{
	char samples[SAMPLE_COUNT][SAMPLE_SIZE];

	if (stretch->length <= sizeof(samples))
		return true;
	for (size_t i = 0; i < SAMPLE_COUNT; i++)
		memcpy(samples[i], stretch->data + i * (stretch->length / SAMPLE_COUNT),
		       SAMPLE_SIZE);
	return deflate_gain(samples, sizeof(samples)) > 0;
}

void gzip_flush(struct gzip *gzip)
{
	const uint8_t *bytes = (const uint8_t *)gzip->stretch.data;
	size_t length = gzip->stretch.length, deflated = 0;

	if (!length)
		return;
	if (looks_compressible(&gzip->stretch))
		deflated = try_deflate(gzip->effort, bytes, length, gzip->out);
	buf_truncate(gzip->out, gzip->out->length + deflated);
	for (size_t at = 0; !deflated && at < length; at += STORED_BLOCK_LIMIT)
		add_stored_block(gzip->out, bytes + at, MIN(length - at, STORED_BLOCK_LIMIT),
				 false);

	gzip->crc = crc32_gzip_refl(gzip->crc, bytes, length);
	gzip->total += length;
	buf_free(&gzip->stretch);
}

void gzip_write(struct gzip *gzip, const void *bytes, size_t length)
{
	for (size_t at = 0, step; at < length; at += step) {
		if (gzip->stretch.length == STRETCH_SIZE)
			gzip_flush(gzip);
		step = MIN(length - at, STRETCH_SIZE - gzip->stretch.length);
		buf_add(&gzip->stretch, (const char *)bytes + at, step);
	}
}

void gzip_finish(struct gzip *gzip)
{
	gzip_flush(gzip);
	add_stored_block(gzip->out, (const uint8_t *)"", 0, true);
	add_little_endian(gzip->out, gzip->crc, 4);
	add_little_endian(gzip->out, gzip->total, 4);
}

bool inflate_exactly(const void *bytes, size_t length, size_t size, struct buf *out)
{
	if (length > UINT32_MAX || size > UINT32_MAX)
		return false;

	AUTO_FREE struct inflate_state *state = xmalloc(sizeof(*state));
	buf_free(out);
	isal_inflate_init(state);
	state->next_in = (uint8_t *)bytes;
	state->avail_in = length;
	state->next_out = (uint8_t *)buf_reserve(out, size);
	state->avail_out = size;
	bool exact = isal_inflate_stateless(state) == ISAL_DECOMP_OK && !state->avail_out &&
		     state->block_state == ISAL_BLOCK_FINISH;
	buf_truncate(out, exact ? size : 0);
	return exact;
}
