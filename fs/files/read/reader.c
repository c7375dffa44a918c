#include "reader.h"

#include <math.h>

#include "../cache/freshness.h"
#include "../cache/lease.h"
#include "../queue/queue.h"
#include "read_ahead.h"
#include "small_files.h"

/* The kernel's own read-ahead comes out of order, and after an invalidation, again. */
#define DISORDER (2 * MIB)
#define UNSIZED_LIMIT (8 * MIB)
#define MOST_FETCHES 8
#define MOST_OUTRUN 2
#define LONGEST_OWED 1.0 /* Seconds. */

void reader_catch_up(struct reader *reader)
{
	struct version *version = &reader->node->version;

	version->readers_behind -= reader->mark.rewrites != version->rewrites;
	reader->mark = mark_of(reader->node);
}

struct reader *reader_new(struct node *node, pid_t thread, bool direct, bool on_cached_pages)
{
	struct reader *reader = NEW(struct reader);

	*reader = (struct reader){
		.content = content_of(node),
		.node = node,
		.mark = mark_of(node),
		.pass.mark = mark_of(node),
		.opened_at = monotonic_now(),
		.thread = thread,
		.direct = direct,
		.on_cached_pages = on_cached_pages,
	};
	list_append(&reader->content->readers, &reader->link);
	node->version.readers++;
	return reader;
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	reader_catch_up(reader);
	reader->node->version.readers--;
	list_remove(&reader->link);
	if (reader->head)
		range_unref(reader->head);
	if (list_empty(&reader->content->readers))
		content_clear(reader->content);
	content_unref(reader->content);
	buf_free(&reader->unsized);
	free(reader);
}

static int await_range(struct call *call, struct range *range)
{
	int r = 0;

	while (r == 0 && range->state == RANGE_FETCHING)
		r = files_wait(call, range->content->node->files);
	return r;
}

int head_is_at_hand(struct call *call, struct node *node)
{
	if (node->version.pages_valid && node->version.pages_whole)
		return true;
	if (!node->content)
		return false;

	AUTO(content_unrefp) struct content *content = content_of(node);
	AUTO(range_unrefp) struct range *head = range_from(content, 0);
	if (!head)
		return false;
	head->references++;
	if (head->extent.offset > 0)
		return false;

	int r = await_range(call, head);
	if (r < 0)
		return r;
	if (head->state != RANGE_READY || head->edits != node->version.edits ||
	    node->version.doubtful) {
		range_drop(head);
		return false;
	}
	note_head_used(node);
	return true;
}

void reader_begin(struct reader *reader)
{
	struct range *old = range_from(reader->content, 0);

	if (old && old->extent.offset == 0 && old->state != RANGE_FETCHING)
		range_drop(old);
	old = range_from(reader->content, 0);
	reader->head = old && old->extent.offset == 0 ? old : fetch_head(reader->content);
	reader->head->references++;
	/* So that the kernel asks for the size before it reads. */
	revoke_status(reader->node);
}

static void restart(struct reader *reader)
{
	reader_catch_up(reader);
	reader->pass = (struct pass){ .mark = reader->mark };
}

/* Returns a head that is still on its way, held, or NULL. */
static struct range *settle_opens(struct node *node)
{
	struct range *pending = NULL;

	if (!node->content)
		return NULL;
	LIST_EACH(reader, &node->content->readers, struct reader, link) {
		if (reader->head && reader->head->state == RANGE_FETCHING) {
			pending = reader->head;
		} else if (reader->head) {
			range_unref(TAKE(reader->head));
			restart(reader);
		}
	}
	if (pending)
		pending->references++;
	return pending;
}

int await_opening(struct call *call, struct node *node)
{
	struct range *head = settle_opens(node);

	if (!head)
		return 0;
	int r = await_range(call, head);
	range_unref(head);
	head = settle_opens(node);
	if (head)
		range_unref(head);
	return r;
}

void readers_restart(struct node *node)
{
	if (!node->content)
		return;
	LIST_EACH(reader, &node->content->readers, struct reader, link) {
		restart(reader);
		reader->on_cached_pages = false;
	}
	content_clear(node->content);
}

int fail_as_outdated(struct call *call, const struct node *node)
{
	AUTO_FREE char *path = node_path(node);

	return fail(call, -ESTALE, "%s was changed in the sandbox while it was being read", path);
}

static ssize_t read_unsized(struct call *call, struct reader *reader, char *buffer, size_t size,
			    off_t offset)
{
	if (offset == 0 || !reader->unsized.data) {
		AUTO_BUF content = { 0 };

		int r = content_read(call, reader->node, (struct extent){ 0, UNSIZED_LIMIT + 1 },
				     &content);
		if (r < 0)
			return r;
		if (content.length > UNSIZED_LIMIT)
			return fail(call, -EFBIG, "cannot read %s: it has no size, and over 8 MiB",
				    reader->node->name);
		buf_truncate(&reader->unsized, 0);
		buf_add(&reader->unsized, content.data, content.length);
	}

	size_t start = MIN((size_t)offset, reader->unsized.length);
	size_t length = MIN(size, reader->unsized.length - start);
	memcpy(buffer, reader->unsized.data + start, length);
	return (ssize_t)length;
}

static void follow_pass(struct reader *reader, off_t offset, size_t size)
{
	struct pass *pass = &reader->pass;
	bool continues = offset > pass->start && offset >= pass->frontier - DISORDER &&
			 offset - DISORDER <= pass->frontier;

	/* Unless it starts over, the first read may go on from pages that the kernel had. */
	if (reader->on_cached_pages && offset > 0 && !pass->frontier &&
	    reader->mark.rewrites == pass->mark.rewrites)
		pass->delivered = true;
	else if (!continues)
		*pass = (struct pass){ .start = offset, .mark = mark_of(reader->node) };
	pass->frontier = MAX(pass->frontier, offset + (off_t)size);
}

static bool any_reader_updates(const struct content *content)
{
	LIST_EACH(reader, &content->readers, struct reader, link)
		if (reader->updates)
			return true;
	return false;
}

/* Until it hears of a rewrite, the kernel cuts or pads the bytes to the size that it knows, and
 * gives them to other readers too. */
static bool kernel_would_mix(const struct reader *reader)
{
	const struct node *node = reader->node;

	if (reader->direct || node->told.rewrites == node->version.rewrites)
		return false;
	/* Whoever updates a file, as SQLite does, may read its head before taking a lock. */
	if (any_reader_updates(reader->content))
		return node->told.size > node->status.size;
	return node->told.size != node->status.size || node->version.readers > 1;
}

static int check_version(struct call *call, struct reader *reader)
{
	struct node *node = reader->node;
	struct pass *pass = &reader->pass;

	int r = node->version.doubtful ? content_prove(call, node) : 0;
	if (r < 0)
		return r;
	if (reader->cancelled)
		return fail(call, -ECANCELED, "the download of %s was cancelled", node->name);
	if (status_is_ahead(node))
		return -EAGAIN;

	if (kernel_would_mix(reader))
		return fail_as_outdated(call, node);
	if (pass->delivered && pass->mark.rewrites != node->version.rewrites &&
	    (!pass->reached_end || pass->mark.breaks != node->version.breaks))
		return fail_as_outdated(call, node);
	pass->mark = mark_of(node);
	return 0;
}

/* The range that has or will have that byte, with a reference for the caller. */
static struct range *demand(struct content *content, off_t offset, off_t end, bool unhurried)
{
	struct range *range = range_from(content, offset);

	if (offset == 0 && (!range || range->extent.offset > 0)) {
		range = fetch_head(content);
	} else if (!range || range->extent.offset > offset) {
		size_t length = (range ? MIN(end, range->extent.offset) : end) - offset;
		/* It is one kernel request at most, and waiting for memory here could deadlock. */
		bool charged = budget_try_take(&content->node->files->download_memory, length);
		range = range_new(content, (struct extent){ offset, length }, charged ? length : 0);
		range->unhurried = unhurried;
		fetch_ranges(&range, 1);
	}
	range->references++;
	return range;
}

/* Returns 0 if the range has come to nothing. */
static ssize_t read_range(struct call *call, struct reader *reader, char *buffer, off_t offset,
			  off_t end, bool unhurried)
{
	AUTO(range_unrefp) struct range *range = demand(reader->content, offset, end, unhurried);

	read_ahead(reader->content);
	int r = await_range(call, range);
	if (r == 0 && range->state == RANGE_FAILED) {
		r = fail(call, range->error, "%s", range->cause);
		range_drop(range);
	}
	if (r == 0)
		r = check_version(call, reader);
	if (r < 0 || !range->bytes || range->edits != reader->node->version.edits ||
	    range_end(range) <= offset)
		return r;

	size_t length = MIN(end, range_end(range)) - offset;
	memcpy(buffer, range->bytes + (offset - range->extent.offset), length);
	range->consumed += length;
	if (range->consumed >= range->extent.length)
		range_drop(range);
	return (ssize_t)length;
}

/* Growth during a read is left for the next, unless the kernel has heard of it and would pad. */
static off_t end_for(const struct node *node, struct mark start)
{
	if (start.rewrites != node->version.rewrites)
		return node->status.size;
	return MIN(node->status.size, MAX(start.size, node->told.size));
}

static ssize_t read_ranges(struct call *call, struct reader *reader, char *buffer, size_t size,
			   off_t offset)
{
	const struct node *node = reader->node;
	unsigned edits = node->version.edits, misses = 0;
	struct mark start = mark_of(node);
	size_t done = 0;

	bool unhurried = note_read(reader->content, (struct extent){ offset, size });
	while (done < size && offset + (off_t)done < end_for(node, start)) {
		off_t end = offset + MIN((off_t)size, node->status.size - offset);
		ssize_t count = read_range(call, reader, buffer + done, offset + (off_t)done, end,
					   unhurried);
		if (count < 0)
			return count;
		if (count == 0 && ++misses == MOST_FETCHES)
			return fail_as_outdated(call, node);
		if (done && edits != node->version.edits)
			done = count = 0;
		edits = node->version.edits;
		done += count;
	}
	return (ssize_t)done;
}

/* Such as git's packs, of which each command maps the same few pages. */
static bool is_sealed(const struct node *node)
{
	return !(node->status.mode & (S_IWUSR | S_IWGRP | S_IWOTH));
}

bool reader_is_owed_an_end(const struct reader *reader)
{
	const struct node *node = reader->node;
	const struct pass *pass = &reader->pass;

	return pass->outrun >= MOST_OUTRUN && pass->edits == node->version.edits &&
	       monotonic_now() - pass->ended_at < LONGEST_OWED;
}

static void note_end(struct reader *reader, off_t end)
{
	struct pass *pass = &reader->pass;

	pass->outrun += end > pass->end && end < reader->node->status.size;
	pass->end = end;
	pass->ended_at = monotonic_now();
}

/* Given no bytes from past the end, it would take the file to end there. */
static bool kernel_would_pad(const struct node *node, off_t end)
{
	return kernel_is_overlong(node) || (has_just_shrunk(node) && end > node->status.size);
}

static ssize_t read_sized(struct call *call, struct reader *reader, char *buffer, size_t size,
			  off_t offset)
{
	struct node *node = reader->node;
	struct pass *pass = &reader->pass;
	int r = 0;

	if (reader->direct && offset == pass->end && reader_is_owed_an_end(reader)) {
		pass->outrun = 0;
		return 0;
	}
	follow_pass(reader, offset, size);
	if (offset >= node->status.size && !status_is_fresh(node, INFINITY))
		r = content_verify(call, node);
	if (r == 0)
		r = check_version(call, reader);
	if (r < 0)
		return r;

	struct mark start = mark_of(node);
	ssize_t count = read_ranges(call, reader, buffer, size, offset);
	if (count >= 0 && (size_t)count < size && !reader->direct &&
	    kernel_would_pad(node, offset + count))
		return fail_as_outdated(call, node);
	if (count <= 0)
		return count;
	pass->delivered = true;
	pass->edits = node->version.edits;
	pass->reached_end = offset + count >= end_for(node, start);
	if (pass->reached_end)
		note_end(reader, offset + count);
	if (pass->start == 0 && !reader->direct && (pass->reached_end || is_sealed(node)))
		node->version.pages_whole = true;
	return count;
}

ssize_t reader_read(struct call *call, struct reader *reader, char *buffer, size_t size,
		    off_t offset)
{
	reader->content->reading++;
	ssize_t count = await_opening(call, reader->node);
	if (count == 0 && (reader->node->status.traits & TRAIT_UNSIZED))
		count = read_unsized(call, reader, buffer, size, offset);
	else if (count == 0)
		count = read_sized(call, reader, buffer, size, offset);
	reader->content->reading--;
	reader->content->used = monotonic_now();
	return count;
}

static size_t cancel_readers(struct content *content)
{
	size_t count = 0;

	LIST_EACH(reader, &content->readers, struct reader, link) {
		if (content_is_busy(content) ||
		    (reader->pass.delivered && !reader->pass.reached_end)) {
			reader->cancelled = true;
			count++;
		}
	}
	if (count)
		content_clear(content);
	return count;
}

size_t readers_cancel(struct node *within)
{
	return contents_each(within, cancel_readers);
}
