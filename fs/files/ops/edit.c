#include "edit.h"

#include <fcntl.h>

#include "../cache/expect.h"
#include "../read/content.h"
#include "../read/pages.h"
#include "../read/steps.h"
#include "status.h"

#define LONGEST_COPY (256 * MIB) /* At a time, since it holds up the queue. */

static int prepare(struct call *call, struct draft *draft)
{
	struct files *files = draft->node->files;
	bool destroys = draft->state != DRAFT_REPLACING && !draft->just_created;

	int r;
	if (destroys)
		r = queue_admit_destruction(call, files);
	else
		r = queue_admit(call, files);
	if (r < 0)
		return r;
	draft->writer = writer_of(call);
	return draft_settle(call, draft);
}

static off_t first_changed(const struct change *change)
{
	if (change->kind == CHANGE_RESIZE)
		return change->resize.size;
	return change->kind == CHANGE_COPY ? change->copy.to : change->allocate.extent.offset;
}

/* Runs a change that leaves the draft's file with that size. If new content is under way and the
 * change is `vital`, its failure ends the draft: what is left must not be published as whole. */
static int edit_content(struct call *call, struct draft *draft, struct change *change, off_t size,
			bool vital)
{
	struct node *node = draft->node;
	struct files *files = node->files;
	off_t old_size = node->status.size;
	bool harmless = draft->just_created;

	expect_content(node, first_changed(change), size);
	change->time = node->status.mtime;

	struct record *record = draft_record(draft, change);
	record->destroys &= !harmless;
	if (vital && (draft->state == DRAFT_REPLACING || call->deferred))
		draft_sponsor(draft, record);

	int r;
	if (vital)
		r = queue_deliver(call, files, record);
	else
		r = queue_run(call, files, record);
	if (draft->state == DRAFT_FAILED)
		return draft_result(call, draft);
	if (r < 0 && node->status.size == size)
		node->status.size = node->told.size = old_size;
	return r;
}

int draft_resize(struct call *call, struct draft *draft, off_t size, bool replace)
{
	struct node *node = draft->node;

	int r = draft_await_turn(call, draft);
	if (r < 0)
		return r;

	bool replacing = draft->state == DRAFT_REPLACING;
	if (size == 0 && (replacing || (replace && node->status.size))) {
		if (!replacing)
			r = queue_admit_destruction(call, node->files);
		if (r == 0)
			r = draft_await_turn(call, draft);
		if (r < 0)
			return r;
		draft_replace(draft, INSTALL_KEEP);
	} else if (!replacing || size != node->status.size) {
		struct change change = { .kind = CHANGE_RESIZE, .resize.size = size };
		r = prepare(call, draft);
		if (r < 0)
			return r;
		return edit_content(call, draft, &change, size, true);
	}
	draft->written = true;
	return 0;
}

int file_allocate(struct call *call, struct open_file *file, int mode, off_t offset, off_t length)
{
	struct node *node = file->node;
	struct change change = { .kind = CHANGE_ALLOCATE,
				 .allocate = { mode, { offset, length } } };

	if (!file->draft)
		return -EBADF;
	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		return -EOPNOTSUPP;

	LOCKED(&node->files->lock);
	file_note_author(file);
	int r = prepare(call, file->draft);
	if (r < 0)
		return r;

	off_t size = MAX(node->status.size, mode & FALLOC_FL_KEEP_SIZE ? 0 : offset + length);
	return edit_content(call, file->draft, &change, size, false);
}

/* A file that was opened on the cache's word may be gone there, and yet be whole here. */
static int confirm_source(struct call *call, struct open_file *from)
{
	struct node *node = from->node;
	bool is_unconfirmed = !node->pin->sent || (from->reader && from->reader->on_cached_pages);

	if (!is_unconfirmed || status_is_ahead(node) || node->draft || !asks_which_file(call, node))
		return 0;

	int r = content_verify(call, node);
	if (r != -ESTALE)
		return r;
	call->why[0] = '\0';
	return -EOPNOTSUPP;
}

static int settle_source(struct call *call, struct open_file *from)
{
	struct node *node = from->node;
	AUTO_DRAFT *draft = draft_ref(node->draft);

	int r = confirm_source(call, from);
	if (r == 0)
		r = refresh_status(call, node);
	if (r == 0 && from->reader && !from->direct)
		r = reader_check(call, from->reader);
	if (r == 0 && draft)
		r = draft_settle(call, draft);
	return r;
}

/* Whether a change that is queued now will find all of the source's bytes. */
static bool is_settled(const struct node *source)
{
	const struct draft *draft = source->draft;

	return !draft || (!draft->filling.length && draft->state != DRAFT_PUBLISHING &&
			  (!draft->stage || stage_is_idle(draft->stage)));
}

/* The kernel ends a copy at the size that it knows, and does not ask first. */
static bool copy_would_be_cut(const struct node *node)
{
	return node->told.rewrites != node->version.rewrites && node->told.size < node->status.size;
}

static int copy(struct call *call, struct node *source, struct extent from, struct draft *draft,
		off_t to)
{
	AUTO_ADDRESS address = source->draft ? draft_address(source->draft) : address_of(source);
	struct change change = {
		.kind = CHANGE_COPY,
		.copy = { .source = address.ref, .from = from, .to = to },
	};

	if (!status_is_ahead(source)) {
		change.copy.mtime = source->seen.mtime;
		change.copy.fingerprint = source->version.fingerprint;
	}
	if (source->draft && source->draft->stage)
		stage_follow(source->draft->stage, queue_last(source->files) + 1);
	draft->node->version.pages_valid = false;
	return edit_content(call, draft, &change,
			    MAX(draft->node->status.size, to + (off_t)from.length), true);
}

ssize_t file_copy(struct call *call, struct open_file *from, off_t from_offset,
		  struct open_file *to, off_t to_offset, size_t length)
{
	struct node *source = from->node;
	struct draft *draft = to->draft;

	if (source->files != to->node->files)
		return -EXDEV;
	if (!draft)
		return -EBADF;

	LOCKED(&source->files->lock);
	if (source->status.traits & TRAIT_UNSIZED)
		return -EOPNOTSUPP;

	int r = settle_source(call, from);
	if (r < 0 || from_offset >= source->status.size)
		return r;

	unsigned rewrites = source->version.rewrites;
	file_note_author(to);
	draft_replace_if_new(draft);
	r = prepare(call, draft);
	if (r < 0)
		return r;

	if (rewrites != source->version.rewrites || copy_would_be_cut(source)) {
		tell_rewrite(call, source);
		return fail_as_outdated(call, source);
	}

	/* If the source has been written while we waited, the kernel copies by reading and writing.
	 */
	off_t count = MIN((off_t)MIN(length, LONGEST_COPY), source->status.size - from_offset);
	if (count <= 0 || !is_settled(source))
		return -EOPNOTSUPP;
	r = copy(call, source, (struct extent){ from_offset, count }, draft, to_offset);
	return r < 0 ? r : count;
}
