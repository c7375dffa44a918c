#include "intake.h"

#include "../cache/expect.h"

#define MOST_QUEUED_PARTS 8

/* A part is not begun long before its turn, so that its size suits the link as it is by then. */
static bool is_saturated(const struct draft *draft)
{
	size_t part = draft->node->files->channel->upload_pace.size;

	return draft->state == DRAFT_PUBLISHING ||
	       draft->queued_bytes >= MOST_QUEUED_PARTS * part ||
	       (draft->stage && stage_is_saturated(draft->stage));
}

/* Back-pressure: first the draft's own limit, then the mount's. */
static int make_room(struct call *call, struct draft *draft, size_t cost)
{
	struct files *files = draft->node->files;

	LOCKED(&files->lock);
	int r = draft_result(call, draft);
	if (r == 0)
		r = queue_admit(call, files);
	while (r == 0 && draft->state != DRAFT_FAILED && is_saturated(draft))
		r = files_wait(call, files);
	if (r < 0 || budget_try_take(&files->upload_memory, cost))
		return r;

	if (!draft->queued_bytes && (!draft->stage || stage_is_idle(draft->stage)))
		draft_seal(draft);
	queue_hurry(files, queue_last(files));
	UNLOCKED(&files->lock);
	return budget_take(call, &files->upload_memory, cost);
}

static bool is_full(const struct draft *draft)
{
	size_t part = draft->node->files->channel->upload_pace.size;

	if (draft->state == DRAFT_REPLACING && draft_can_be_carried(draft))
		return false;
	if (draft->stage)
		part = stage_part_size(draft->stage);
	return draft->filling.length >= part || draft->filling.extents == MOST_EXTENTS;
}

static void add_block(struct draft *draft, struct block *block, bool append)
{
	struct node *node = draft->node;
	bool appending = append && draft->state == DRAFT_EDITING;

	if (appending != draft->appending)
		draft_seal(draft);
	draft->appending = appending;
	if (append)
		block->offset = node->status.size;
	if (!draft->filling.length) {
		draft->filling_since = monotonic_now();
		draft->filling.account = &node->files->upload_memory;
		if (!draft->queued_bytes && !draft->stage)
			progress_start(&draft->sponsor.progress);
	}
	payload_add(&draft->filling, block);
	draft->written = true;
	draft_note_lead(draft);

	expect_content(node, block->offset,
		       MAX(node->status.size, block->offset + (off_t)block->length));
	node->version.appended_here = appending;
	if (is_full(draft))
		draft_seal(draft);
	files_keep_ticking(node->files);
}

static int prepare_write(struct call *call, struct draft *draft, size_t size, bool append)
{
	/* A log that was emptied, and is appended to before the emptier's last close. */
	if (append && draft->state == DRAFT_REPLACING && !draft->written &&
	    draft->install == INSTALL_KEEP)
		draft_close(draft, true);

	int r = draft_await_turn(call, draft);
	if (r < 0)
		return r;
	if (append && (off_t)size > INT64_MAX - draft->node->status.size)
		return -EFBIG;
	if (!append)
		draft_replace_if_new(draft);
	draft->just_created = false;
	return 0;
}

int draft_write(struct call *call, struct draft *draft, const char *bytes, size_t size,
		off_t offset, bool append)
{
	struct files *files = draft->node->files;
	struct writer writer = writer_of(call);

	int r = make_room(call, draft, block_cost(size));
	bool charged = r == 0;
	AUTO_FREE struct block *block = charged ? block_new(bytes, size, offset) : NULL;

	LOCKED(&files->lock);
	if (call->pid)
		draft->writer = writer;
	if (r == 0)
		r = prepare_write(call, draft, size, append);
	if (r == 0 && size) {
		add_block(draft, TAKE(block), append);
		return 0;
	}
	if (charged)
		budget_give(&files->upload_memory, block_cost(size));
	if (r == 0 || r == -EINTR)
		return r;
	/* What follows a lost write must not be published as if it were whole. */
	draft_fail_writing(draft, r, call_cause(call, r));
	return draft_result(call, draft);
}
