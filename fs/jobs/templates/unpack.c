#include "unpack.h"

#include <archive.h>

#include "recipe.h"

#define BLOCK_SIZE 10240

DEFINE_CLEANUP(struct archive, archive_read_free)

int unpack_recognize(struct call *call, const struct context *context, const char *path,
		     const char **program)
{
	AUTO_CLOSE int fd = context_open_file(call, context, path);
	if (fd < 0)
		return fd;

	AUTO(archive_read_freep) struct archive *reader = must_have(archive_read_new());
	struct archive_entry *first;

	archive_read_support_filter_gzip(reader);
	archive_read_support_filter_bzip2(reader);
	archive_read_support_filter_xz(reader);
	archive_read_support_filter_zstd(reader);
	archive_read_support_format_tar(reader);
	if (archive_read_open_fd(reader, fd, BLOCK_SIZE) != ARCHIVE_OK)
		return 0;

	int r = archive_read_next_header(reader, &first);
	/* The filters end in one that does nothing. Docker undoes a single compression. */
	if ((r != ARCHIVE_OK && r != ARCHIVE_WARN) || archive_filter_count(reader) > 2)
		return 0;

	switch (archive_filter_code(reader, 0)) {
	case ARCHIVE_FILTER_BZIP2:
		*program = "bzip2";
		break;
	case ARCHIVE_FILTER_XZ:
		*program = "xz";
		break;
	case ARCHIVE_FILTER_ZSTD:
		*program = "zstd";
		break;
	default:
		*program = NULL;
	}
	return 1;
}

char *unpack_script(const char *destination, const char *owner)
{
	AUTO_BUF script = { 0 };

	buf_printf(&script, "set -e\nfrom=" UNPACK_DIRECTORY " to=\"%s\"\n", destination);
	buf_puts(&script, "mkdir -p -- \"${to:=.}\"\n");
	if (*owner)
		buf_printf(&script,
			   "owner=\"%s\"\n" ADD_OWNERS_GROUP "mkdir $from/files\n"
			   "tar -xpf $from/" UNPACK_NAME " -C $from/files\n"
			   "chown -hR \"$owner\" $from/files\n"
			   "tar -cf $from/" UNPACK_NAME " -C $from/files .\n",
			   owner);
	buf_puts(&script, "cd -- \"$to\"\ntar -xpf $from/" UNPACK_NAME
			  " --numeric-owner --keep-directory-symlink --no-overwrite-dir\n"
			  "rm -rf $from");
	return buf_take(&script);
}
