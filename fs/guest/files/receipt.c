#include "receipt.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <e2bfs/base/localfs.h>

#include "descriptor.h"

#define RECEIPT_VERSION 0x3274706965636572 /* "receipt2" */

struct sheet {
	uint64_t version;
	_Atomic uint64_t settled;
	struct receipt_line lines[RECEIPT_LINES];
};

struct receipt {
	const struct premises *premises;
	int fd; /* -1 while it is only in memory. */
	struct sheet *sheet;
	struct sheet in_memory;
};

static void unmap(struct receipt *receipt)
{
	if (receipt->fd < 0)
		return;
	munmap(receipt->sheet, sizeof(struct sheet));
	close(receipt->fd);
}

static bool map(struct receipt *receipt, const char *directory)
{
	AUTO_FREE char *path = xasprintf("%s/" RECEIPT, directory);
	AUTO_CLOSE int fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	uint64_t version = 0;

	if (fd < 0 || lseek(fd, 0, SEEK_END) != sizeof(struct sheet) ||
	    pread_all(fd, &version, sizeof(version), 0) < 0 || version != RECEIPT_VERSION)
		return false;

	void *sheet = mmap(NULL, sizeof(struct sheet), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (sheet == MAP_FAILED)
		return false;
	unmap(receipt);
	receipt->fd = TAKE_FD(fd);
	receipt->sheet = sheet;
	return true;
}

static bool write_out(struct receipt *receipt, const char *directory)
{
	AUTO_FREE char *path = xasprintf("%s/" RECEIPT, directory);

	if (make_private(directory) < 0)
		return false;

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd >= 0 && write_all(fd, receipt->sheet, sizeof(struct sheet)) == 0 &&
	    map(receipt, directory))
		return true;
	unlink(path);
	return false;
}

struct receipt *receipt_open(const struct premises *premises)
{
	struct receipt *receipt = NEW(struct receipt);

	receipt->premises = premises;
	receipt->fd = -1;
	receipt->sheet = &receipt->in_memory;
	receipt->sheet->version = RECEIPT_VERSION;

	/* An earlier guest may have had other premises, since they depend on where there is room.
	 */
	AUTO_FREE char *on_disk = xasprintf("%s/mounts/%s", premises->spool, premises->mount_id);
	if (!map(receipt, on_disk) && !map(receipt, premises->mailboxes[0]))
		receipt_renew(receipt);
	return receipt;
}

void receipt_close(struct receipt *receipt)
{
	unmap(receipt);
	free(receipt);
}

void receipt_renew(struct receipt *receipt)
{
	struct stat status;

	if (receipt->fd >= 0 && fstat(receipt->fd, &status) == 0 && status.st_nlink)
		futimens(receipt->fd, NULL);
	else if (!write_out(receipt, receipt->premises->records))
		write_out(receipt, receipt->premises->mailboxes[0]);
}

uint64_t receipt_settled(const struct receipt *receipt)
{
	return receipt->sheet->settled;
}

void receipt_settle(struct receipt *receipt, uint64_t batch)
{
	if (batch > receipt->sheet->settled)
		receipt->sheet->settled = batch;
}

struct receipt_line *receipt_find(struct receipt *receipt, uint64_t batch)
{
	for (size_t i = 0; i < RECEIPT_LINES; i++)
		if (receipt->sheet->lines[i].batch == batch)
			return &receipt->sheet->lines[i];
	return NULL;
}

struct receipt_line *receipt_add(struct receipt *receipt, uint64_t batch)
{
	struct receipt_line *lines = receipt->sheet->lines, *oldest = lines;

	for (size_t i = 1; i < RECEIPT_LINES; i++)
		if (lines[i].batch < oldest->batch)
			oldest = &lines[i];
	if (oldest->batch > receipt->sheet->settled)
		return NULL;

	oldest->batch = 0;
	oldest->progress = (struct batch_progress){ 0 };
	oldest->batch = batch;
	return oldest;
}

void receipt_intend(struct receipt_line *line, struct intent intent)
{
	struct batch_progress progress = line->progress;

	/* A redo states an intent only once it knows that the last one came to nothing. */
	line->progress = (struct batch_progress){ progress.next, BATCH_WAITING };
	line->intent = intent;
	receipt_advance(line, (struct batch_progress){ progress.next, BATCH_BEGUN });
}

void receipt_advance(struct receipt_line *line, struct batch_progress progress)
{
	line->progress = progress;
}
