#include "gzip.h"

#include <errno.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW (MAX_WBITS + 16)
#define STEP 65536U

struct gzip {
	z_stream stream;
	gz_header header;
	bool compresses, complete;
};

struct gzip *gzip_compressor(void)
{
	struct gzip *gzip = NEW(struct gzip);

	gzip->compresses = true;
	int r = deflateInit2(&gzip->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, 8,
			     Z_DEFAULT_STRATEGY);
	return must_have(r == Z_OK ? gzip : NULL);
}

struct gzip *gzip_decompressor(void)
{
	struct gzip *gzip = NEW(struct gzip);

	int r = inflateInit2(&gzip->stream, GZIP_WINDOW);
	if (r == Z_OK)
		r = inflateGetHeader(&gzip->stream, &gzip->header);
	return must_have(r == Z_OK ? gzip : NULL);
}

void gzip_free(struct gzip *gzip)
{
	if (gzip)
		(gzip->compresses ? deflateEnd : inflateEnd)(&gzip->stream);
	free(gzip);
}

void gzip_feed(struct gzip *gzip, const void *bytes, size_t length)
{
	gzip->stream.next_in = bytes;
	gzip->stream.avail_in = (uInt)length;
}

void gzip_compress(struct gzip *gzip, const void *bytes, size_t length, bool last, struct buf *out)
{
	gzip_feed(gzip, bytes, length);
	do {
		gzip->stream.next_out = (Bytef *)buf_reserve(out, STEP);
		gzip->stream.avail_out = STEP;
		deflate(&gzip->stream, last ? Z_FINISH : Z_NO_FLUSH);
		buf_truncate(out, out->length + STEP - gzip->stream.avail_out);
	} while (gzip->stream.avail_out == 0);
}

void gzip_compress_whole(const void *bytes, size_t length, struct buf *out)
{
	AUTO(gzip_freep) struct gzip *gzip = gzip_compressor();

	gzip_compress(gzip, bytes, length, true, out);
}

ssize_t gzip_read(struct gzip *gzip, void *bytes, size_t room)
{
	z_stream *stream = &gzip->stream;

	stream->next_out = bytes;
	stream->avail_out = (uInt)room;
	do {
		/* One member may follow another. */
		if (gzip->complete && stream->avail_in > 0)
			inflateReset(stream);

		int r = inflate(stream, Z_NO_FLUSH);
		/* What came before an error is good, and the next call meets the error again. */
		if (r != Z_OK && r != Z_STREAM_END && r != Z_BUF_ERROR && stream->avail_out == room)
			return -EINVAL;
		gzip->complete = r == Z_STREAM_END;
	} while (stream->avail_out == room && stream->avail_in > 0);
	return (ssize_t)(room - stream->avail_out);
}

bool gzip_has_header(const struct gzip *gzip)
{
	return gzip->header.done == 1;
}

bool gzip_is_complete(const struct gzip *gzip)
{
	return gzip->complete;
}
