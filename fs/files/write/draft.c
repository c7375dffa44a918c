#include "draft.h"

#include "../cache/expect.h"
#include "../cache/observe.h"
#include "../queue/pins.h"

#define LARGEST_CARRIED MIB /* New content that goes with its publication. */

static const unsigned successors[] = {
	[DRAFT_EDITING] = STATE(DRAFT_REPLACING) | STATE(DRAFT_FAILED),
	[DRAFT_REPLACING] = STATE(DRAFT_PUBLISHING) | STATE(DRAFT_EDITING) | STATE(DRAFT_FAILED),
	[DRAFT_PUBLISHING] = STATE(DRAFT_EDITING) | STATE(DRAFT_FAILED),
	[DRAFT_FAILED] = 0,
};

void draft_note_lead(const struct draft *draft)
{
	if (draft->node->draft == draft)
		draft->node->drafted = draft->state == DRAFT_REPLACING ||
				       draft->state == DRAFT_PUBLISHING || draft->filling.length;
}

static void transition(struct draft *draft, enum draft_state state)
{
	assert(successors[draft->state] & STATE(state));
	draft->state = state;
	draft_note_lead(draft);
	files_wake(draft->node->files);
}

struct draft *draft_ref(struct draft *draft)
{
	if (draft)
		draft->references++;
	return draft;
}

static void discard_new_content(struct draft *draft)
{
	payload_free(&draft->filling);
	stage_discard(TAKE(draft->stage));
}

static void leave_node(struct draft *draft)
{
	if (draft->node->draft != draft)
		return;
	draft->node->draft = NULL;
	draft->node->drafted = false;
}

void draft_unref(struct draft *draft)
{
	if (!draft || --draft->references)
		return;

	AUTO_NODE *node = draft->node;
	if (draft->state == DRAFT_FAILED)
		failures_disown(node->files, draft, false);
	discard_new_content(draft);
	leave_node(draft);
	list_remove(&draft->link);
	pin_release(node);
	free(draft->sentence);
	free(draft);
}

void draft_fail(struct draft *draft, int error, const char *sentence)
{
	struct node *node = draft->node;
	/* A draft that is publishing, or kept, holds itself. */
	AUTO_DRAFT *held = draft->state == DRAFT_PUBLISHING || draft->kept ? draft : NULL;

	draft->kept = false;
	if (draft->state == DRAFT_FAILED)
		return;
	draft->error = error;
	draft->sentence = xstrdup(sentence);
	draft->sponsor.failed = true;
	if (!draft->awaited)
		failures_add(node->files, draft->writer, draft, error, sentence);
	queue_withhold(node->files, draft->writer);
	discard_new_content(draft);
	transition(draft, DRAFT_FAILED);
	leave_node(draft);
	node->version.edits++;
	distrust(node);
	if (node->state == NODE_UNBORN) {
		distrust(node->parent);
		node_unlink(node, NODE_LOST);
	}
}

void draft_fail_writing(struct draft *draft, int error, const char *cause)
{
	AUTO_FREE char *path = node_path(draft->node);
	AUTO_FREE char *sentence = xasprintf("cannot write %s: %s", path, cause);

	draft_fail(draft, error, sentence);
}

int draft_result(struct call *call, struct draft *draft)
{
	if (draft->state != DRAFT_FAILED)
		return 0;
	failures_disown(draft->node->files, draft, true);
	return fail(call, draft->error, "%s", draft->sentence);
}

static void record_ended(struct sponsor *sponsor, const struct record *record, int result,
			 const char *sentence)
{
	AUTO_DRAFT *draft = CONTAINER_OF(sponsor, struct draft, sponsor);

	draft->queued_bytes -= record->payload.length;
	if (result < 0)
		draft_fail(draft, result, sentence);
	else
		sponsor->progress.tally.bytes += record->payload.length;
	/* It may not have been tried. */
	if (record->stage && result < 0)
		stage_discard(record->stage);
	else if (record->stage)
		stage_hand_over(record->stage);
}

struct draft *draft_of(struct node *node)
{
	if (!node->draft) {
		node->draft = NEW(struct draft);
		node->draft->node = node_ref(node);
		node->draft->sponsor.ended = record_ended;
		pin_hold(node, false);
		list_append(&node->files->drafts->all, &node->draft->link);
		progress_start(&node->draft->sponsor.progress);
	}
	return draft_ref(node->draft);
}

void draft_sponsor(struct draft *draft, struct record *record)
{
	record->sponsor = &draft_ref(draft)->sponsor;
	record->writer = draft->writer;
	draft->queued_bytes += record->payload.length;
	draft->last_change = queue_last(draft->node->files) + 1;
}

static void submit(struct draft *draft, struct record *record)
{
	draft_sponsor(draft, record);
	queue_submit(draft->node->files, record);
}

static void submit_filling(struct draft *draft)
{
	AUTO_BUF extents = { 0 };
	struct change change = {
		.kind = draft->appending ? CHANGE_APPEND : CHANGE_WRITE,
		.time = draft->node->status.mtime,
		.payload = draft->filling.length,
	};

	if (!draft->appending) {
		payload_add_extents(&draft->filling, &extents);
		change.write.extents = (struct wire_bytes){ extents.data, extents.length };
	}

	struct record *record = record_of(&change, draft->node);
	record->payload = payload_take(&draft->filling);
	submit(draft, record);
	draft_note_lead(draft);
}

/* In place, so that a process in the sandbox that has its log open goes on writing to it. */
static bool only_empties(const struct draft *draft)
{
	return draft->install == INSTALL_KEEP && draft->node->status.size == 0;
}

static struct record *publication_record(struct draft *draft)
{
	struct node *node = draft->node;
	bool creates = node->state == NODE_UNBORN;
	AUTO_ADDRESS stage = draft->stage ? stage_address(draft->stage) : (struct address){ 0 };
	struct change change = {
		.kind = CHANGE_PUBLISH,
		.payload = draft->filling.length,
		.publish = { draft->install, stage.ref, node->status.size, draft->attributes },
	};

	change.publish.attributes.fields |= SET_MODE | SET_MTIME;
	change.publish.attributes.mode = node->status.mode & ALLPERMS;
	change.publish.attributes.mtime = node->status.mtime;
	if (creates && draft->writer.deferred) {
		change.publish.attributes.fields |= SET_ATIME;
		change.publish.attributes.atime = node->status.atime;
		expect_entries(node->parent, 0);
		change.time = node->parent->status.mtime;
	}

	struct record *record = record_of(&change, node);
	record->payload = payload_take(&draft->filling);
	record->destroys &= !draft->harmless;
	if (!only_empties(draft) || creates)
		record->directories[0] = node_ref(node->parent);
	if (creates) {
		record->names[0] = node_ref(node);
		node_transition(node, NODE_PRESENT);
	}
	return record;
}

/* New content clears these bits, but they may have been set again since it was written. */
static void restore_privileges(struct draft *draft)
{
	struct change change = {
		.kind = CHANGE_ATTRIBUTES,
		.attributes = { .fields = SET_MODE, .mode = draft->node->status.mode & ALLPERMS },
	};

	if (change.attributes.mode & (S_ISUID | S_ISGID))
		submit(draft, record_of(&change, draft->node));
}

static void publish_if_ready(struct draft *draft)
{
	struct node *node = draft->node;

	if (draft->state != DRAFT_PUBLISHING || (draft->stage && !stage_is_idle(draft->stage)))
		return;

	AUTO_DRAFT *held = draft;
	bool creates = node->state == NODE_UNBORN;
	struct record *record = publication_record(draft);
	if (draft->stage)
		stage_collect_tally(draft->stage, &draft->sponsor.progress.tally);
	bool staged = draft->stage;
	record->stage = TAKE(draft->stage);
	submit(draft, record);
	expect_new_identity(node);
	if (!creates)
		restore_privileges(draft);
	draft->just_created = creates && node->status.size == 0;
	node->files->counts.files_uploaded += !draft->just_created || draft->written;
	transition(draft, DRAFT_EDITING);
	if (staged || !draft->writer.deferred)
		queue_hurry(node->files, draft->last_change);
}

static void part_ended(void *context, int result, const char *cause)
{
	AUTO_DRAFT *draft = draft_ref(context);

	if (result < 0)
		draft_fail_writing(draft, result, cause);
	else
		publish_if_ready(draft);
}

static void open_stage(struct draft *draft)
{
	if (!draft->stage)
		draft->stage = stage_new(draft->node, (struct stage_owner){ part_ended, draft });
}

void draft_seal(struct draft *draft)
{
	if (!draft->filling.length)
		return;
	if (draft->state == DRAFT_EDITING) {
		submit_filling(draft);
	} else if (draft->state == DRAFT_REPLACING) {
		open_stage(draft);
		stage_send(draft->stage, payload_take(&draft->filling));
	}
}

bool draft_can_be_carried(const struct draft *draft)
{
	const struct payload *filling = &draft->filling;

	return !draft->stage && filling->length <= LARGEST_CARRIED && filling->extents <= 1 &&
	       filling->start == 0 && (off_t)filling->length == draft->node->status.size;
}

/* Nobody can ever see it but through this mount. */
static bool is_private(const struct draft *draft)
{
	const struct node *node = draft->node;

	return node->state == NODE_REMOVED && node->status.links == 0;
}

void draft_close(struct draft *draft, bool force)
{
	if (draft->state == DRAFT_EDITING)
		draft_seal(draft);
	if (draft->state == DRAFT_REPLACING && is_private(draft) && !draft->kept)
		draft_ref(draft)->kept = true;
	if (draft->state != DRAFT_REPLACING || draft->kept ||
	    !(force || draft->written || draft->node->state == NODE_UNBORN))
		return;

	if (!draft_can_be_carried(draft)) {
		open_stage(draft);
		draft_seal(draft);
	}
	transition(draft_ref(draft), DRAFT_PUBLISHING);
	publish_if_ready(draft);
}

void draft_abandon(struct draft *draft)
{
	if (!draft || !draft->kept)
		return;
	draft->kept = false;
	draft_unref(draft);
}

void draft_replace(struct draft *draft, enum install how)
{
	struct node *node = draft->node;

	if (draft->state == DRAFT_FAILED)
		return;
	if (draft->state == DRAFT_REPLACING) {
		discard_new_content(draft);
	} else {
		draft_seal(draft);
		draft->install = how;
		draft->attributes = expected_attributes(node);
		draft->attributes.fields &= node->state == NODE_UNBORN ? ALL_ATTRIBUTES : 0;
		draft->harmless = draft->just_created || node->state == NODE_UNBORN;
		transition(draft, DRAFT_REPLACING);
	}
	draft->written = draft->just_created = draft->appending = false;
	expect_content(node, 0, 0);
}

void draft_replace_if_new(struct draft *draft)
{
	if (draft->just_created && draft->state == DRAFT_EDITING && draft->node->status.size == 0 &&
	    draft->install != INSTALL_ADOPT)
		draft_replace(draft, INSTALL_KEEP);
}

int draft_await_turn(struct call *call, struct draft *draft)
{
	int r = 0;

	while (r == 0 && draft->state == DRAFT_PUBLISHING)
		r = files_wait(call, draft->node->files);
	if (r < 0)
		return r;
	return draft_result(call, draft);
}

int draft_await_sandbox(struct call *call, struct draft *draft)
{
	int r = draft_await_turn(call, draft);

	if (r == 0)
		r = queue_await(call, draft->node->files, draft->last_change);
	if (r < 0)
		return r;
	return draft_result(call, draft);
}

int draft_settle(struct call *call, struct draft *draft)
{
	for (;;) {
		int r = draft_await_turn(call, draft);
		if (r < 0)
			return r;
		draft_seal(draft);
		if (!draft->stage || stage_is_idle(draft->stage))
			return 0;
		r = files_wait(call, draft->node->files);
		if (r < 0)
			return r;
	}
}

struct address draft_address(struct draft *draft)
{
	if (draft->state != DRAFT_REPLACING)
		return address_of(draft->node);
	open_stage(draft);
	return stage_address(draft->stage);
}

struct record *draft_record(struct draft *draft, struct change *change)
{
	draft->written = true;
	draft->just_created = false;
	draft->last_change = queue_last(draft->node->files) + 1;
	if (draft->state != DRAFT_REPLACING)
		return record_of(change, draft->node);

	AUTO_ADDRESS address = draft_address(draft);
	change->file = address.ref;
	struct record *record = record_new(change, draft->node);
	change->file = (struct file_ref){ 0 };
	stage_follow(draft->stage, draft->last_change);
	return record;
}
