#include "parcel.h"

#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>
#include <isa-l/crc64.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/localfs.h>

#include <e2bfs/net/gzip.h>

#define READ_SIZE (128UL * 1024)

struct packer {
	struct call *call;
	struct parcel *parcel;
	struct archive *tar;
	struct archive_entry *header;
	struct gzip *gzip;

	/* Only while measuring. */
	EVP_MD_CTX *hash;
	_Atomic uint64_t *progress;

	/* The file that is being packed. fd is -1 until its header is out. */
	size_t index;
	int fd;
	uint64_t offset, checksum;

	struct buf out;
	size_t out_taken;
	uint64_t delivered;
	bool finished;
	char content[READ_SIZE];
};

static la_ssize_t on_tar_output(struct archive *tar, void *context, const void *bytes,
				size_t length)
{
	struct packer *packer = context;

	if (!packer->gzip)
		return -1;
	gzip_write(packer->gzip, bytes, length);
	return (la_ssize_t)length;
}

struct packer *packer_new(struct call *call, struct parcel *parcel)
{
	struct packer *packer = NEW(struct packer);

	packer->call = call;
	packer->parcel = parcel;
	packer->fd = -1;
	packer->gzip = gzip_new(&packer->out, GZIP_TIGHT);
	packer->header = must_have(archive_entry_new());
	packer->tar = must_have(archive_write_new());
	/* Unlike pax, this format takes names as bytes, whatever the locale. */
	archive_write_set_format_gnutar(packer->tar);
	archive_write_set_bytes_per_block(packer->tar, 0);
	archive_write_open(packer->tar, packer, NULL, on_tar_output, NULL);
	return packer;
}

void packer_free(struct packer *packer)
{
	if (!packer)
		return;
	/* First, or libarchive would fill an unfinished file with zeros, however large it is. */
	gzip_free(TAKE(packer->gzip));
	archive_write_free(packer->tar);
	archive_entry_free(packer->header);
	EVP_MD_CTX_free(packer->hash);
	closep(&packer->fd);
	buf_free(&packer->out);
	free(packer);
}

static void hash_string(EVP_MD_CTX *hash, const char *text)
{
	EVP_DigestUpdate(hash, text, strlen(text));
}

static void hash_number(EVP_MD_CTX *hash, uint64_t number)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%" PRIu64, number);
	hash_string(hash, digits);
}

/* E2B's SDK hashes exactly this, and then a regular file's content. */
static void hash_description(EVP_MD_CTX *hash, const struct listed_file *file)
{
	hash_string(hash, file->name);
	hash_number(hash, file->mode);
	if (!S_ISDIR(file->mode))
		hash_number(hash, file->size);
	if (file->target)
		hash_string(hash, file->target);
}

static int changed(struct packer *packer, const char *what)
{
	return fail(
		packer->call, -ESTALE,
		"%.300s changed while it was packed, so nothing was stored: build again once it "
		"is at rest, or add it to .dockerignore",
		what);
}

static int tar_failed(struct packer *packer)
{
	return fail(packer->call, -EIO, "cannot write the archive (%s)",
		    archive_error_string(packer->tar) ?: "no reason given");
}

static int write_header(struct packer *packer, const struct listed_file *file)
{
	struct archive_entry *header = archive_entry_clear(packer->header);

	archive_entry_copy_pathname(header, *file->name ? file->name : ".");
	archive_entry_set_mode(header, file->mode);
	archive_entry_set_mtime(header, file->modified, 0);
	if (file->target)
		archive_entry_copy_symlink(header, file->target);
	else
		archive_entry_set_size(header, (la_int64_t)file->size);
	if (archive_write_header(packer->tar, header) != ARCHIVE_OK)
		return tar_failed(packer);
	return 0;
}

static int begin_file(struct packer *packer, const struct listed_file *file)
{
	if (packer->hash)
		hash_description(packer->hash, file);

	if (!S_ISREG(file->mode)) {
		packer->index++;
		/* As in the SDK, sockets, FIFOs and devices count in the hash but stay behind. */
		if (!S_ISDIR(file->mode) && !S_ISLNK(file->mode))
			return 0;
		return write_header(packer, file);
	}

	int fd = context_open_file(packer->call, packer->parcel->context, listed_file_path(file));
	if (fd == -ENOENT)
		return changed(packer, listed_file_path(file));
	if (fd < 0)
		return fd;
	packer->fd = fd;
	packer->offset = packer->checksum = 0;
	return write_header(packer, file);
}

static int end_file(struct packer *packer, struct listed_file *file)
{
	if (packer->hash)
		file->checksum = packer->checksum;
	if (file->checksum != packer->checksum)
		return changed(packer, listed_file_path(file));

	close(packer->fd);
	packer->fd = -1;
	packer->index++;
	return 0;
}

static int pack_content(struct packer *packer, struct listed_file *file)
{
	uint64_t left = file->size - packer->offset;
	size_t length = MIN(left, READ_SIZE);

	/* Asking for a byte more than should be left finds a file that has grown. */
	ssize_t got = pread_all(packer->fd, packer->content, MIN(left + 1, READ_SIZE),
				(off_t)packer->offset);
	if (got < 0)
		return fail(packer->call, (int)got, "cannot read %.300s (%s)",
			    listed_file_path(file), strerror((int)-got));
	if ((size_t)got != length)
		return changed(packer, listed_file_path(file));

	if (packer->hash) {
		EVP_DigestUpdate(packer->hash, packer->content, length);
		*packer->progress += length;
	}
	packer->checksum = crc64_ecma_refl(packer->checksum, (uint8_t *)packer->content, length);
	packer->offset += length;
	if (length > 0 && archive_write_data(packer->tar, packer->content, length) != got)
		return tar_failed(packer);
	if (length < READ_SIZE)
		return end_file(packer, file);
	return 0;
}

static int finish(struct packer *packer)
{
	if (archive_write_close(packer->tar) != ARCHIVE_OK)
		return tar_failed(packer);
	gzip_finish(packer->gzip);
	packer->finished = true;
	return 0;
}

/* Replaces the output with the next that there is. */
static int pack_more(struct packer *packer)
{
	struct file_list *list = &packer->parcel->list;
	int r = 0;

	if (packer->out_taken > 0)
		buf_truncate(&packer->out, 0);
	packer->out_taken = 0;

	while (r == 0 && packer->out.length == 0 && !packer->finished) {
		if (packer->index == list->count)
			r = finish(packer);
		else if (packer->fd < 0)
			r = begin_file(packer, &list->files[packer->index]);
		else
			r = pack_content(packer, &list->files[packer->index]);
	}
	if (r == 0)
		r = call_check(packer->call);
	return r;
}

/* Packs what is left, and counts it instead of handing it out. */
static int skip_to_end(struct packer *packer)
{
	for (;;) {
		packer->delivered += packer->out.length - packer->out_taken;
		packer->out_taken = packer->out.length;
		if (packer->finished)
			return 0;

		int r = pack_more(packer);
		if (r < 0)
			return r;
	}
}

ssize_t packer_read(struct packer *packer, char *buffer, size_t size)
{
	if (packer->out_taken == packer->out.length) {
		int r = pack_more(packer);
		if (r < 0)
			return r;
	}

	size_t ready = packer->out.length - packer->out_taken;
	uint64_t end = packer->delivered + ready, promised = packer->parcel->length;

	/* A changed file may pack longer, and reach the promised length before its checksum is due.
	 */
	if (packer->finished ? end != promised : end >= promised)
		return skip_to_end(packer) ?: changed(packer, "a file");

	size = MIN(size, ready);
	memcpy(buffer, buf_text(&packer->out) + packer->out_taken, size);
	packer->out_taken += size;
	packer->delivered += size;
	return (ssize_t)size;
}

int parcel_measure(struct call *call, struct parcel *parcel, _Atomic uint64_t *progress)
{
	AUTO_PACKER *packer = packer_new(call, parcel);
	AUTO_FREE char *step = xasprintf("COPY %s %s", step_argument(parcel->step, 0),
					 step_argument(parcel->step, 1));
	unsigned char digest[FILES_HASH_LENGTH / 2];

	packer->progress = progress;
	packer->hash = must_have(EVP_MD_CTX_new());
	if (!EVP_DigestInit_ex(packer->hash, EVP_sha256(), NULL))
		return fail(call, -ENOSYS, "OpenSSL offers no SHA-256: check its configuration");
	hash_string(packer->hash, step);

	int r = skip_to_end(packer);
	if (r < 0)
		return r;

	EVP_DigestFinal_ex(packer->hash, digest, NULL);
	for (size_t i = 0; i < sizeof(digest); i++)
		snprintf(parcel->hash + 2 * i, 3, "%02x", digest[i]);
	parcel->length = packer->delivered;
	json_set_string(parcel->step, "filesHash", parcel->hash);
	return 0;
}
