/* GET /files, with the ways of Go's http.ServeContent. */
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <e2bfs/base/text.h>

#include "files.h"
#include "gzip.h"
#include "paths.h"

#define HTTP_DATE "%a, %d %b %Y %H:%M:%S GMT"

struct download {
	int fd;
	struct gzip *gzip;
};

struct range {
	off_t start, length;
};

enum range_kind {
	RANGE_NONE,
	RANGE_ONE,
	RANGE_INVALID,
	RANGE_PAST_END
};

static void download_free(void *state)
{
	struct download *download = state;

	closep(&download->fd);
	gzip_free(download->gzip);
	free(download);
}

static bool read_offset(const char **text, off_t *offset)
{
	char *end;

	if (**text < '0' || **text > '9')
		return false;
	*offset = strtoll(*text, &end, 10);
	*text = end;
	return true;
}

/* A request for several ranges gets the whole file. */
static enum range_kind parse_range(const char *text, off_t size, struct range *range)
{
	off_t first, last = size;

	if (!text || strchr(text, ','))
		return RANGE_NONE;
	if (!starts_with(text, "bytes="))
		return RANGE_INVALID;

	text += strlen("bytes=");
	bool has_first = read_offset(&text, &first);
	if (*text++ != '-')
		return RANGE_INVALID;
	bool has_last = read_offset(&text, &last);
	if (*text || (!has_first && !has_last))
		return RANGE_INVALID;

	if (!has_first) {
		first = size - MIN(last, size);
		last = size;
	}
	if (first >= size)
		return RANGE_PAST_END;
	if (last < first)
		return RANGE_INVALID;
	*range = (struct range){ first, MIN(last, size - 1) - first + 1 };
	return RANGE_ONE;
}

static bool header_time(struct request *request, const char *name, time_t *when)
{
	const char *text = http_header(request, name);
	struct tm parts = { 0 };

	if (!text || !strptime(text, HTTP_DATE, &parts))
		return false;
	*when = timegm(&parts);
	return true;
}

static void add_last_modified(struct request *request, time_t modified)
{
	struct tm parts;
	char text[64];

	if (modified != 0 && gmtime_r(&modified, &parts) &&
	    strftime(text, sizeof(text), HTTP_DATE, &parts))
		http_add_header(request, "Last-Modified", "%s", text);
}

/* The status with which a condition on the date ends the request, or 0. */
static unsigned check_conditions(struct request *request, time_t modified)
{
	time_t when;

	if (request->dormice || modified == 0)
		return 0;
	if (header_time(request, "If-Unmodified-Since", &when) && modified > when)
		return 412;
	if (header_time(request, "If-Modified-Since", &when) && modified <= when)
		return 304;
	return 0;
}

static const char *wanted_range(struct request *request, time_t modified)
{
	time_t when;

	if (!request->dormice && http_header(request, "If-Range") &&
	    !(header_time(request, "If-Range", &when) && when == modified))
		return NULL;
	return http_header(request, "Range");
}

/* From a pipe, this waits for its bytes, and they are lost. */
static const char *sniff_type(int fd)
{
	char start[512];
	size_t length = 0;

	while (length < sizeof(start)) {
		ssize_t got = read(fd, start + length, sizeof(start) - length);
		if (got <= 0)
			break;
		length += (size_t)got;
	}
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)start[i] < ' ' &&
		    (!start[i] || !strchr("\t\n\f\r\033", start[i])))
			return TYPE_BYTES;
	return TYPE_TEXT;
}

static int send_plain(struct request *request, struct download *download, time_t modified)
{
	unsigned status = check_conditions(request, modified);
	if (status) {
		add_last_modified(request, modified);
		return http_reply(request, status, NULL, NULL, 0);
	}

	const char *type = sniff_type(download->fd);
	off_t size = lseek(download->fd, 0, SEEK_END);
	if (size < 0)
		return http_reply_text(request, 500, "seeker can't seek\n");

	struct range range = { 0, size };
	enum range_kind kind = parse_range(wanted_range(request, modified), size, &range);
	if (kind == RANGE_INVALID)
		return http_reply_text(request, 416, "invalid range\n");
	if (kind == RANGE_PAST_END && (size > 0 || request->dormice)) {
		http_add_header(request, "Content-Range", "bytes */%jd", (intmax_t)size);
		return http_reply_text(request, 416, "invalid range: failed to overlap\n");
	}
	if (kind == RANGE_ONE)
		http_add_header(request, "Content-Range", "bytes %jd-%jd/%jd",
				(intmax_t)range.start, (intmax_t)(range.start + range.length - 1),
				(intmax_t)size);

	http_add_header(request, "Content-Type", "%s", type);
	http_add_header(request, "Accept-Ranges", "bytes");
	add_last_modified(request, modified);
	int fd = download->fd;
	download->fd = -1;
	return http_reply_file(request, kind == RANGE_ONE ? 206 : 200, fd, range.start,
			       range.length);
}

static int next_compressed(struct request *request, struct buf *out)
{
	const struct download *download = request->state;
	char bytes[65536];

	/* As in envd, an error looks like the end. */
	ssize_t length = read(download->fd, bytes, sizeof(bytes));
	gzip_compress(download->gzip, bytes, (size_t)MAX(length, 0), length <= 0, out);
	return length > 0 ? STREAM_MORE : STREAM_END;
}

static int send_compressed(struct request *request, struct download *download, const char *path)
{
	download->gzip = gzip_compressor();
	http_add_header(request, "Content-Type", ends_with(path, ".txt") ? TYPE_TEXT : TYPE_BYTES);
	http_add_header(request, "Content-Encoding", "gzip");
	return http_reply_stream(request, next_compressed);
}

static bool wants_gzip(struct request *request)
{
	return !request->dormice && !request->old_envd &&
	       http_header_lists(request, "Accept-Encoding", "gzip") &&
	       !http_header(request, "Range") && !http_header(request, "If-Range") &&
	       !http_header(request, "If-Modified-Since");
}

static int check_source(struct request *request, const char *path, struct stat *st)
{
	if ((request->dormice ? lstat : stat)(path, st) < 0) {
		if (errno == ENOENT || request->dormice)
			return refuse(request, -ENOENT, "path '%s' does not exist", path);
		return refuse_errno(request, -EIO, "error checking if path exists '%s': stat %s",
				    path, path);
	}
	if (S_ISDIR(st->st_mode))
		return refuse(request, -EINVAL, "path '%s' is a directory", path);
	if (request->dormice && !S_ISREG(st->st_mode))
		return refuse(request, -EINVAL, "path '%s' is not a regular file", path);
	return 0;
}

int files_download(struct request *request)
{
	const char *given = http_query(request, "path");
	AUTO_FREE char *path = NULL;
	struct stat st;

	int r = path_resolve(request, given ? given : "", &path);
	if (r < 0)
		return r;
	r = check_source(request, path, &st);
	if (r < 0)
		return r;

	int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return refuse_errno(request, -EIO, "error opening file '%s': open %s", path, path);

	struct download *download = NEW(struct download);
	download->fd = fd;
	request->state = download;
	request->free_state = download_free;
	if (wants_gzip(request))
		return send_compressed(request, download, path);
	return send_plain(request, download, request->old_envd ? time(NULL) : st.st_mtime);
}
