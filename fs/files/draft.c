#include "draft.h"

#include "attributes.h"
#include "failures.h"
#include "hidden.h"
#include "parts.h"

/* Both in parts. With the largest, the first fills a long link while earlier parts are being
 * spliced. */
#define MOST_OUTSTANDING 10
#define FEW_OUTSTANDING 3
#define MOST_EXTENTS 256
#define CARRIED_AT_LEISURE MIB
#define CARRIED_UNDER_PRESSURE (32 * KIB)
#define LONGEST_FILLING 0.25 /* Seconds, for bytes that go in place or whose memory is wanted. */

struct draft *draft_ref(struct draft *draft)
{
	if (draft)
		draft->references++;
	return draft;
}

struct draft *draft_of(struct node *node)
{
	if (!node->draft) {
		node->draft = NEW(struct draft);
		node->draft->node = node_ref(node);
		list_init(&node->draft->parts);
		list_append(&node->files->drafts, &node->draft->link);
		progress_start(&node->draft->progress);
	}
	return draft_ref(node->draft);
}

void draft_unref(struct draft *draft)
{
	if (!draft || --draft->references)
		return;

	struct node *node = draft->node;
	if (node->draft == draft)
		node->draft = NULL;
	if (draft->failed)
		failures_disown(node->files, draft, UNTOLD);
	list_remove(&draft->link);
	payload_free(&draft->filling);
	node_unref(draft->stage);
	free(draft->sentence);
	free(draft);
	retire_if_closed(node);
	node_unref(node);
}

bool draft_has_unqueued_bytes(const struct draft *draft)
{
	return draft && (draft->filling.length || !list_empty(&draft->parts));
}

bool draft_is_ahead(const struct draft *draft)
{
	return draft && (draft->replacing || draft_has_unqueued_bytes(draft));
}

bool draft_is_appending(const struct draft *draft)
{
	return draft && !draft->replacing && draft->filling_kind == PART_APPEND;
}

bool draft_has_failed(const struct draft *draft)
{
	return draft && draft->failed;
}

void draft_count_retry(struct draft *draft)
{
	if (draft)
		draft->progress.retries++;
}

static void discard_new_content(struct draft *draft)
{
	AUTO_NODE *stage = TAKE(draft->stage);

	payload_free(&draft->filling);
	if (stage)
		hidden_discard(stage);
	draft->replacing = false;
}

void draft_replace(struct draft *draft, enum install how)
{
	struct node *node = draft->node;

	if (draft->replacing) {
		discard_new_content(draft);
	} else {
		part_seal(draft, CARRIED_AT_LEISURE);
		draft->sealed_before_replacing = draft->sealed;
		draft->installation = (struct installation){ .how = how };
	}
	draft->replacing = !draft->failed;
	draft->written = draft->just_created = false;
	node_number(node); /* It stays, though the inode will not. */
	node->status.size = 0;
	node->edits++;
	node_mark_modified(node);
}

void draft_fail(struct draft *draft, int error, const char *sentence)
{
	struct node *node = draft->node;

	if (draft->failed)
		return;
	failures_add(node->files, draft, error, sentence);
	if (draft->deferred)
		queue_withhold(node->files);
	draft->error = error;
	draft->sentence = xstrdup(sentence);
	draft->failed = true;
	discard_new_content(draft);
	if (node->draft == draft)
		node->draft = NULL;
	node->edits++;
	node->pages_valid = false;
	node_expire(node);
	if (node->unborn)
		node_detach(node);
	parts_submit(draft);
}

void draft_fail_writing(struct draft *draft, int error, const char *cause)
{
	AUTO_FREE char *path = node_path(draft->node);
	AUTO_FREE char *sentence = xasprintf("cannot write %s: %s", path, cause);

	draft_fail(draft, error, sentence);
}

void retire_if_closed(struct node *node)
{
	if (!node || !node->hidden || node->opens || node->gone)
		return;

	/* What is on its way may still show under another name, so it goes first. */
	AUTO_DRAFT *draft = draft_ref(node->draft);
	if (!draft)
		hidden_discard(node);
	else if (draft->replacing)
		discard_new_content(draft);
}

int draft_result(struct call *call, struct draft *draft)
{
	if (!draft->failed)
		return 0;
	/* Whoever defers changes asks for their failures later, and must hear of all of them. */
	failures_disown(draft->node->files, draft, draft->deferred ? HINTED : REPORTED);
	return fail(call, draft->error, "%s", draft->sentence);
}

void draft_change_ended(struct draft *draft, const struct change *change, int result,
			const char *sentence)
{
	draft->outstanding -= change->payload.length;
	if (result < 0)
		draft_fail(draft, result, sentence);
	else if (!change->pieces)
		draft->progress.bytes += change->payload.length;
}

/* A part is not begun long before its turn, so that its size suits the link as it is by then. */
static bool is_saturated(const struct draft *draft)
{
	return draft->unsent ||
	       draft->outstanding >= MOST_OUTSTANDING * draft->node->files->upload_pace.size;
}

/* Back-pressure: first the draft's own limit, then the mount's. */
static int make_room(struct call *call, struct draft *draft, size_t cost)
{
	struct files *files = draft->node->files;

	LOCKED(&files->lock);
	draft->deferred = call->deferred;
	int r = draft_result(call, draft) ?: queue_admit(call, files);
	while (r == 0 && !draft->failed && is_saturated(draft))
		r = files_wait(call, files);
	r = r ?: draft_result(call, draft);
	if (r < 0 || budget_try_take(&files->upload_memory, cost))
		return r;

	if (draft->outstanding < FEW_OUTSTANDING * files->upload_pace.size)
		part_seal(draft, CARRIED_UNDER_PRESSURE);
	queue_hurry(files, files->queue.submitted);
	UNLOCKED(&files->lock);
	return budget_take(call, &files->upload_memory, cost);
}

static void add_block(struct draft *draft, struct block *block, bool append)
{
	struct node *node = draft->node;
	struct files *files = node->files;
	off_t end_of_file = node->status.size;

	if (append)
		block->offset = end_of_file;
	if (!draft->filling.length) {
		draft->filling_since = monotonic_now();
		draft->filling.account = &files->upload_memory;
	}
	if (!draft->outstanding && !draft->filling.length)
		progress_start(&draft->progress);
	payload_add(&draft->filling, block);

	draft->written = true;
	node->status.size = MAX(end_of_file, block->offset + (off_t)block->length);
	node->edits++;
	node->written_here = true;
	node_mark_modified(node);
	if (draft->filling.length >= files->upload_pace.size ||
	    draft->filling.extents == MOST_EXTENTS)
		part_seal(draft, CARRIED_UNDER_PRESSURE);
	files_keep_ticking(files);
}

int draft_write(struct call *call, struct draft *draft, const char *bytes, size_t size,
		off_t offset, bool append)
{
	struct files *files = draft->node->files;

	int r = size ? make_room(call, draft, block_cost(size)) : 0;
	if (r < 0 || size == 0) {
		/* What follows a lost write must not be published as if it were whole. */
		LOCKED(&files->lock);
		if (r < 0 && r != -EINTR)
			draft_fail_writing(draft, r, call_cause(call, r));
		return r == -EINTR ? r : draft_result(call, draft);
	}

	struct block *block = block_new(bytes, size, offset);
	LOCKED(&files->lock);
	if (draft->just_created && !append && draft->node->status.size == 0)
		draft_replace(draft, INSTALL_KEEP);
	draft->just_created = false;
	/* A log that was emptied, and is appended to before the emptier's last close. */
	if (append && draft->replacing && !draft->written)
		draft_close(draft, true);

	enum part_kind kind = append && !draft->replacing ? PART_APPEND : PART_WRITE;
	if (kind != draft->filling_kind)
		part_seal(draft, CARRIED_AT_LEISURE);
	draft->filling_kind = kind;
	if (draft->failed) {
		free(block);
		budget_give(&files->upload_memory, block_cost(size));
	} else {
		add_block(draft, block, append);
	}
	return draft_result(call, draft);
}

void draft_close(struct draft *draft, bool force)
{
	const struct node *node = draft->node;
	bool unseen = node->hidden && node->opens <= 1 && (node->unborn || node->status.links <= 1);

	if (draft->failed)
		return;
	if (!draft->replacing)
		part_seal(draft, CARRIED_AT_LEISURE);
	else if (!unseen && (force || draft->written || draft->installation.how == INSTALL_NEW))
		part_seal_publication(draft);
}

int draft_await_queue(struct call *call, struct draft *draft)
{
	uint64_t sealed = draft->sealed;
	int r = 0;

	while (r == 0 && !draft->failed && draft->submitted < sealed)
		r = files_wait(call, draft->node->files);
	return r ?: draft_result(call, draft);
}

int draft_await_sandbox(struct call *call, struct draft *draft)
{
	struct files *files = draft->node->files;

	int r = draft_await_queue(call, draft);
	uint64_t last = draft->last_change;
	queue_hurry(files, last);
	while (r == 0 && !draft->failed && files->queue.done < last)
		r = files_wait(call, files);
	return r ?: draft_result(call, draft);
}

void draft_make_stage(struct draft *draft, struct node *stage)
{
	if (!stage->unborn)
		return;

	struct files *files = stage->files;
	struct change *change = change_new("write", node_path(draft->node));
	AUTO_FREE char *path = node_path(stage);

	script_call(&change->step, "open_stage", path, NULL);
	change->repeatable = true;
	change->draft = draft_ref(draft);
	stage->unborn = false;
	stage->placed = draft->last_change = queue_submit(files, change);
}

struct change *draft_change(struct draft *draft, struct node *file, const char *verb,
			    const char *function)
{
	struct node *node = draft->node;
	AUTO_FREE char *path = node_path(file);
	/* An append goes to whichever file has the name by then, as after a log's rotation. */
	uint64_t inode = streq(function, "append") ? 0 : file->status.inode;

	if (file != node)
		draft_make_stage(draft, file);

	struct change *change =
		file == node ? change_of(verb, node) : change_new(verb, node_path(node));
	buf_puts(&change->step, "in_file ");
	buf_add_shell_word(&change->step, path);
	buf_printf(&change->step, " %ju %s", (uintmax_t)inode, function);
	return change;
}

int draft_settle(struct call *call, struct draft *draft, struct node **file)
{
	int r;

	do {
		draft_open_stage(draft);
		part_seal(draft, CARRIED_AT_LEISURE);
		r = draft_await_queue(call, draft) ?: node_await_path(call, draft->node);
		if (r == 0 && draft->stage) {
			AUTO_NODE *stage = node_ref(draft->stage);
			r = node_await_path(call, stage) == -EINTR ? -EINTR : 0;
		}
		r = r ?: draft_result(call, draft);
	} while (r == 0 && ((draft->replacing && !draft->stage) || node_is_moving(draft->node) ||
			    (!draft->replacing && draft->node->unborn)));
	*file = draft->stage ?: draft->node;
	return r;
}

bool drafts_tick(struct files *files)
{
	bool tight = budget_is_tight(&files->upload_memory), busy = false;
	double now = monotonic_now();

	LIST_EACH(each, &files->drafts, struct draft, link) {
		AUTO_DRAFT *draft = draft_ref(each);
		if (draft->filling.length && now - draft->filling_since >= LONGEST_FILLING &&
		    (tight || !draft->replacing))
			part_seal(draft, tight ? CARRIED_UNDER_PRESSURE : CARRIED_AT_LEISURE);
		progress_tick(&draft->progress);
		busy |= draft->filling.length || draft->outstanding;
	}
	return busy;
}
