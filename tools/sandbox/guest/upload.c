/* POST /files. As in envd, a file is emptied in place before its first byte has arrived, and an
 * upload that fails leaves what it had written. */
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#include "files.h"
#include "gzip.h"
#include "metadata.h"
#include "multipart.h"
#include "paths.h"

struct upload {
	/* The file being written. There is none while a part of another name goes by. */
	int fd;
	char *path;

	json_object *metadata;
	json_object *written; /* The reply. */
	json_object *paths;   /* The same files, as keys. */
	struct gzip *gzip;
	bool body_begun;
	struct multipart *multipart;
};

static void upload_free(void *state)
{
	struct upload *upload = state;

	closep(&upload->fd);
	free(upload->path);
	json_object_put(upload->metadata);
	json_object_put(upload->written);
	json_object_put(upload->paths);
	gzip_free(upload->gzip);
	multipart_free(upload->multipart);
	free(upload);
}

int files_choose_account(struct request *request, const char *name)
{
	request->account = account_by_name(name ? name : "user");
	if (!request->account)
		return refuse(request, -EACCES, "error looking up user '%s': user: unknown user %s",
			      name, name);
	if (request->dormice)
		account_limit_thread(request->account);
	return 0;
}

void files_describe(const char *path, json_object *entry)
{
	AUTO_FREE char *name = path_name(path);

	metadata_describe(path, entry);
	json_set_string(entry, "name", name);
	json_set_string(entry, "path", path);
	json_set_string(entry, "type", "file");
}

/* envd 0.4 asks the directory, so nothing of a known length fits in /proc/PID/fd. */
static int check_room(struct request *request, const char *path)
{
	const char *length = http_header(request, "Content-Length");
	AUTO_FREE char *copy = xstrdup(path);
	const char *directory = dirname(copy);
	struct statvfs disk;
	uint64_t needed;

	if (!length || !parse_u64(length, &needed) || statvfs(directory, &disk) < 0)
		return 0;

	uint64_t room = (uint64_t)disk.f_bavail * disk.f_bsize;
	if (needed <= room)
		return 0;
	return refuse(request, -ENOSPC,
		      "not enough disk space on '%s': %" PRIu64 " bytes required, %" PRIu64
		      " bytes free",
		      directory, needed, room);
}

static int check_target(struct request *request, const char *path)
{
	struct stat st;

	if (path_make_parents(request, path) < 0)
		return refuse(request, -EIO, "error ensuring directories: %s", request->why);
	if (request->old_envd && check_room(request, path) < 0)
		return -ENOSPC;
	if (stat(path, &st) < 0)
		return errno == ENOENT ? 0
				       : refuse_errno(request, -EIO,
						      "error getting file info: stat %s", path);
	if (S_ISDIR(st.st_mode))
		return refuse(request, -EINVAL, "path is a directory: %s", path);
	if (request->dormice && !S_ISREG(st.st_mode))
		return refuse(request, -EINVAL, "path is not a regular file: %s", path);
	return 0;
}

/* Only devices refuse a new owner, and those are the machine's own. */
static int open_target(struct request *request, struct upload *upload)
{
	uid_t owner = request->account->id;
	const char *path = upload->path;
	bool owned = request->dormice || (!request->old_envd && chown(path, owner, owner) == 0);
	/* Opened both ways, a FIFO never waits for a reader, and never breaks. */
	int access = request->old_envd ? O_RDWR : O_WRONLY;

	upload->fd = open(path, access | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);
	if (upload->fd < 0 && request->old_envd)
		return refuse_errno(request, -EIO, "error creating file: open %s", path);
	if (upload->fd < 0 && errno == ENOSPC)
		return refuse_errno(request, -ENOSPC, "not enough inodes available: open %s", path);
	if (upload->fd < 0)
		return refuse_errno(request, -EIO, "error opening file: open %s", path);
	if (!owned)
		(void)!fchown(upload->fd, owner, owner);
	return 0;
}

static int begin_file(struct request *request, const char *given)
{
	struct upload *upload = request->state;

	free(TAKE(upload->path));
	if (path_resolve(request, given, &upload->path) < 0)
		return refuse(request, -EINVAL, "error resolving path: %s", request->why);

	const char *path = upload->path;
	if (json_get_bool(upload->paths, path))
		return refuse(request, -EINVAL,
			      "you cannot upload multiple files to the same path '%s' in one "
			      "upload request, only the first specified file was uploaded",
			      path);
	json_set_bool(upload->paths, path, true);

	int r = check_target(request, path);
	if (r < 0)
		return r;
	return open_target(request, upload);
}

static int write_file(struct request *request, const char *bytes, size_t length)
{
	const struct upload *upload = request->state;

	int r = upload->fd < 0 ? 0 : write_all(upload->fd, bytes, length);
	if (r == 0)
		return 0;

	errno = -r;
	if (request->old_envd)
		return refuse_errno(request, -EIO, "error reading file: write %s", upload->path);
	if (r != -ENOSPC)
		return refuse_errno(request, -EIO, "error writing file: write %s", upload->path);

	const char *size = http_header(request, "Content-Length");
	if (!size)
		return refuse(request, -ENOSPC, "not enough disk space available");
	return refuse(request, -ENOSPC,
		      "attempted to write %s bytes: not enough disk space available", size);
}

static int end_file(struct request *request)
{
	struct upload *upload = request->state;

	if (upload->fd < 0)
		return 0;
	if (!request->dormice && !request->old_envd)
		metadata_store(upload->fd, upload->metadata);
	close(upload->fd);
	upload->fd = -1;
	files_describe(upload->path, json_append_object(upload->written));
	return 0;
}

static int begin_part(struct request *request, const char *field, const char *filename)
{
	const char *path = http_query(request, "path");

	if (!streq(field, "file"))
		return 0;
	return begin_file(request, !path || (request->dormice && filename[0]) ? filename : path);
}

static int begin_body(struct request *request)
{
	static const struct multipart_handler parts = { begin_part, write_file, end_file };
	const char *type = http_header(request, "Content-Type");
	const char *path = http_query(request, "path");
	struct upload *upload = request->state;

	upload->body_begun = true;
	if (http_has_type(request, "multipart/form-data"))
		return multipart_new(request, &parts, &upload->multipart);
	if (request->old_envd)
		return refuse(request, -EIO,
			      "error parsing multipart form: request Content-Type isn't "
			      "multipart/form-data");
	if (!http_has_type(request, TYPE_BYTES))
		return refuse(
			request, -EINVAL,
			"unsupported content type: %s, expected multipart/form-data or " TYPE_BYTES,
			type ?: "");
	if (!path)
		return refuse(request, -EINVAL,
			      "path query parameter is required for raw body upload");
	return begin_file(request, path);
}

static int take_plain(struct request *request, const char *bytes, size_t length)
{
	const struct upload *upload = request->state;

	if (upload->multipart)
		return multipart_feed(upload->multipart, bytes, length);
	return write_file(request, bytes, length);
}

static int refuse_gzip(struct request *request, const char *cause)
{
	return refuse(request, -EINVAL,
		      "error decompressing request body: failed to create gzip reader: %s", cause);
}

/* Nothing is touched until gzip's own header has proved good. */
static int take_compressed(struct request *request, const char *bytes, size_t length)
{
	const struct upload *upload = request->state;
	char plain[65536];

	gzip_feed(upload->gzip, bytes, length);
	ssize_t got = gzip_read(upload->gzip, plain, sizeof(plain));
	if (got < 0 && !gzip_has_header(upload->gzip))
		return refuse_gzip(request, "gzip: invalid header");

	int r = 0;
	if (gzip_has_header(upload->gzip) && !upload->body_begun)
		r = begin_body(request);
	while (r == 0 && got > 0) {
		r = take_plain(request, plain, (size_t)got);
		got = gzip_read(upload->gzip, plain, sizeof(plain));
	}
	if (r == 0 && got < 0)
		return refuse(request, -EIO, "error writing file: flate: corrupt input");
	return r;
}

static int finish(struct request *request)
{
	const struct upload *upload = request->state;

	if (!upload->body_begun)
		return refuse_gzip(request, "EOF");
	if ((upload->gzip && !gzip_is_complete(upload->gzip)) ||
	    (upload->multipart && !multipart_is_complete(upload->multipart)))
		return refuse(request, -EIO, "error writing file: unexpected EOF");
	end_file(request);
	return http_reply_json(request, 200, request->dormice ? TYPE_JSON : TYPE_TEXT,
			       upload->written);
}

int files_upload(struct request *request)
{
	const char *encoding = http_header(request, "Content-Encoding");

	struct upload *upload = NEW(struct upload);
	upload->fd = -1;
	upload->metadata = http_headers_with_prefix(request, "X-Metadata-");
	upload->written = must_have(json_object_new_array());
	upload->paths = must_have(json_object_new_object());
	request->state = upload;
	request->free_state = upload_free;
	request->on_data = take_plain;
	request->on_end = finish;

	if (!encoding || request->old_envd || strcasecmp(encoding, "identity") == 0)
		return begin_body(request);
	if (strcasecmp(encoding, "gzip") != 0)
		return refuse(request, -EINVAL,
			      "error decompressing request body: unsupported Content-Encoding: %s",
			      encoding);
	upload->gzip = gzip_decompressor();
	request->on_data = take_compressed;
	return 0;
}
