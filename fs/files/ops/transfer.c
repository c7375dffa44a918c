/* Reading and writing open files. */
#include "../cache/address.h"
#include "../cache/lease.h"
#include "../read/content.h"
#include "../read/pages.h"
#include "../read/steps.h"
#include "../write/intake.h"
#include "open_file.h"
#include "status.h"

/* A read starts again when the file is written here meanwhile, but not for ever. */
#define MOST_RESTARTS 3

static int give_status(struct call *call, struct node *node, struct reader *asker,
		       struct attributes *out)
{
	if (asker && reader_keeps_its_end(call, asker)) {
		tell_growth(call, node, node->told.size);
		if (reader_has_what_was_told(asker)) {
			*out = node_as_told(node, call);
			return 0;
		}
	}

	int r = refresh_status(call, node);
	if (r == 0)
		r = prepare_pages(call, node, asker);
	if (r < 0)
		return r;

	/* A read or a seek would go on with the kernel's own size. */
	if (size_must_shrink(node) && reply_is_crossed(call, node))
		return fail_as_outdated(call, node);
	*out = node_lease(node, call);
	return 0;
}

int file_getattr(struct call *call, struct open_file *file, struct attributes *out)
{
	struct reader *asker = file->direct ? NULL : file->reader;

	LOCKED(&file->node->files->lock);
	if (!asker)
		return give_status(call, file->node, NULL, out);

	asker->asked_at = monotonic_now();
	int r = give_status(call, file->node, asker, out);
	call_begin_reply(call);
	return r;
}

/* What a file lacks of the length that it shows is a hole. */
static ssize_t pad(char *buffer, size_t length, const struct buf *bytes)
{
	size_t count = MIN(bytes->length, length);

	memcpy(buffer, buf_text(bytes), count);
	memset(buffer + count, 0, length - count);
	return (ssize_t)length;
}

static size_t length_within(const struct node *node, size_t size, off_t offset)
{
	return offset < node->status.size ? (size_t)MIN((off_t)size, node->status.size - offset)
					  : 0;
}

/* Nothing is kept or fetched ahead, as it would soon be wrong. -EAGAIN if it has been published. */
static ssize_t read_new_content(struct call *call, struct draft *draft, char *buffer, size_t size,
				off_t offset)
{
	struct node *node = draft->node;
	size_t length = length_within(node, size, offset);
	AUTO_BUF bytes = { 0 };

	if (length == 0 || !draft->stage) {
		memset(buffer, 0, length);
		payload_overlay(&draft->filling, buffer, length, offset);
		return (ssize_t)length;
	}

	int r = draft_settle(call, draft);
	if (r == 0)
		r = queue_await(call, node->files, draft->last_change);
	if (r < 0 || draft->state != DRAFT_REPLACING || !draft->stage)
		return r < 0 ? r : -EAGAIN;

	AUTO_ADDRESS stage = draft_address(draft);
	uint64_t before = node->version.edits + draft->last_change;
	r = read_file(call, node->files, &stage.ref, (struct extent){ offset, length }, &bytes);
	if (r == -ESTALE && node->version.edits + draft->last_change != before)
		return -EAGAIN;
	if (r < 0)
		return r;
	return pad(buffer, length, &bytes);
}

/* A file that never holds still can only be read as it comes. */
static ssize_t read_as_it_is(struct call *call, struct node *node, char *buffer, size_t size,
			     off_t offset)
{
	size_t length = length_within(node, size, offset);
	AUTO_BUF bytes = { 0 };

	int r = content_read(call, node, (struct extent){ offset, length }, &bytes);
	if (r < 0)
		return r;
	return pad(buffer, MIN(length, bytes.length), &bytes);
}

static ssize_t try_read(struct call *call, struct open_file *file, char *buffer, size_t size,
			off_t offset, bool last_resort)
{
	struct node *node = file->node;
	AUTO_DRAFT *draft = draft_ref(node->draft);

	if (draft_is(draft, DRAFT_REPLACING))
		return read_new_content(call, draft, buffer, size, offset);

	/* The failure of a write is for its writer to hear of. */
	int r = await_arrival(call, node);
	if (r < 0)
		return draft_is(draft, DRAFT_FAILED) && r != -EINTR ? -EAGAIN : r;
	if (draft_is(node->draft, DRAFT_REPLACING))
		return -EAGAIN;
	if (last_resort)
		return read_as_it_is(call, node, buffer, size, offset);
	return reader_read(call, file->reader, buffer, size, offset);
}

static ssize_t read_patiently(struct call *call, struct open_file *file, char *buffer, size_t size,
			      off_t offset)
{
	for (unsigned restarts = 0; restarts < 10 * MOST_RESTARTS; restarts++) {
		ssize_t count =
			try_read(call, file, buffer, size, offset, restarts >= MOST_RESTARTS);
		if (count != -EAGAIN)
			return count;
		call->why[0] = '\0';
	}
	return fail(call, -ESTALE, "%s is replaced faster than it can be read", file->node->name);
}

ssize_t file_read(struct call *call, struct open_file *file, char *buffer, size_t size,
		  off_t offset)
{
	struct reader *reader = file->reader;

	if (!reader)
		return -EBADF;

	LOCKED(&file->node->files->lock);
	ssize_t count = read_patiently(call, file, buffer, size, offset);
	if (file->direct)
		return count;
	reader->thread = call->pid;
	if (count > 0)
		file->node->told.paged_at = monotonic_now();
	if (count < (ssize_t)size)
		reader->content->cut_short_at = monotonic_now();
	call_begin_reply(call);
	return count;
}

int file_write(struct call *call, struct open_file *file, const char *bytes, size_t size,
	       off_t offset, bool append)
{
	if (!file->draft)
		return -EBADF;

	struct node *node = file->node;
	off_t end = offset + (off_t)size;
	int r = draft_write(call, file->draft, bytes, size, offset, append);

	LOCKED(&node->files->lock);
	file_note_author(file);
	if (append && r == 0)
		note_kernel_end(node, end);
	else if (r == 0)
		node->told.crossed_at = monotonic_now();
	node->version.pages_valid &= !file->direct;
	if (!file->direct)
		node->told.paged_at = monotonic_now();
	if (r == 0 && file->direct)
		clear_for_growth(call, node, node->told.sure_size, MIN(end, node->status.size));
	else if (r == 0)
		node->told.sure_size = MAX(node->told.sure_size, end);
	return r;
}

static off_t ask_for_offset(struct call *call, struct node *node, off_t offset, bool for_hole)
{
	AUTO_ADDRESS address = address_of(node);
	struct seek seek = { address.ref, offset, for_hole };
	struct question question = { .kind = REQUEST_SEEK };
	AUTO_ANSWER answer = { 0 };
	off_t found = 0;

	wire_seek(WIRE_WRITER(&question.arguments), &seek);
	int r = files_ask(call, node->files, &question, &answer);
	buf_free(&question.arguments);
	if (r == -ENXIO)
		call->why[0] = '\0';
	if (r < 0)
		return r;

	struct wire wire = wire_reader(answer.head.data, answer.head.length);
	wire_offset(&wire, &found);
	wire_require(&wire, found >= offset);
	r = channel_check(call, &wire);
	return r < 0 ? r : found;
}

off_t file_seek(struct call *call, struct open_file *file, off_t offset, bool for_hole)
{
	struct node *node = file->node;

	LOCKED(&node->files->lock);
	int r = refresh_status(call, node);
	if (r < 0)
		return r;
	if (offset < 0 || offset >= node->status.size)
		return -ENXIO;

	/* It is always right to say that there is no hole. */
	bool is_dense =
		!status_is_ahead(node) && node->status.blocks * 512 >= (uint64_t)node->status.size;
	if (!is_dense && node->state != NODE_UNBORN)
		r = await_arrival(call, node);
	if (r < 0)
		return r;
	if (is_dense || node->drafted)
		return for_hole ? node->status.size : offset;
	return ask_for_offset(call, node, offset, for_hole);
}
