#include "steps.h"

#include "../cache/lease.h"
#include "../cache/version.h"
#include "content.h"
#include "pages.h"

static bool has_other_readers(const struct call *call, const struct node *node)
{
	if (!node->content)
		return false;
	LIST_EACH(reader, &node->content->readers, struct reader, link)
		if (is_another_on_pages(call, reader))
			return true;
	return false;
}

/* One that has waited for the last page keeps it, and looks at the size only when it next runs. One
 * that was refused a page tries once more. */
static bool may_be_waking(const struct call *call, const struct node *node, double since)
{
	if (!node->content || monotonic_now() - node->content->cut_short_at > LONGEST_GRACE)
		return false;
	LIST_EACH(reader, &node->content->readers, struct reader, link)
		if (is_another_on_pages(call, reader) && reader->asked_at < since &&
		    reader_is_astir(reader))
			return true;
	return false;
}

static void await_waking(const struct call *call, struct node *node)
{
	double since = monotonic_now();

	while (monotonic_now() - since < LONGEST_GRACE && may_be_waking(call, node, since))
		cond_wait_for(&node->files->changed, &node->files->lock, GRACE_STEP);
}

static void drop_pages(const struct call *call, struct node *node, off_t from)
{
	const struct files_observer *observer = &node->files->observer;

	node->told.steps++;
	/* The kernel may be about to learn the size from a read that has come short. */
	if (has_just_shrunk(node, monotonic_now()))
		await_waking(call, node);
	{
		UNLOCKED(&node->files->lock);
		observer->drop_pages(observer->context, node, from);
	}
	node->told.notified_at = monotonic_now();
	await_waking(call, node);
	node->told.steps--;
}

static bool has_only_grown_to(const struct node *node, off_t size)
{
	return node->told.rewrites == node->version.rewrites && size <= node->status.size;
}

static bool growth_is_untold(const struct node *node, off_t size)
{
	return size > node->told.sure_size && has_only_grown_to(node, size);
}

static void note_growth_told(struct node *node, off_t size)
{
	if (growth_is_untold(node, size))
		node->told.sure_size = size;
}

/* Without it, the kernel hears of the size with its next question. */
static void fetch_last_byte(struct call *call, struct node *node, off_t size)
{
	if (node->version.fingerprint.size < size && !status_is_ahead(node) &&
	    content_verify(call, node) < 0)
		call->why[0] = '\0';
}

static void store_last_byte(struct node *node, struct fingerprint end)
{
	const struct files_observer *observer = &node->files->observer;

	if (!end.size || !has_only_grown_to(node, end.size))
		return;
	node->told.size = MAX(node->told.size, end.size);
	node->told.steps++;
	{
		UNLOCKED(&node->files->lock);
		observer->lengthen(observer->context, node, end.size, (char)end.last_byte);
	}
	node->told.steps--;
	node->told.notified_at = monotonic_now();
	/* Not sooner, or another's reply could bring this size first. */
	note_growth_told(node, end.size);
}

static bool growth_needs_steps(const struct call *call, const struct node *node, off_t size)
{
	return node->files->observer.drop_pages && growth_is_untold(node, size) &&
	       has_other_readers(call, node);
}

void clear_for_growth(const struct call *call, struct node *node, off_t from, off_t size)
{
	if (growth_needs_steps(call, node, size))
		drop_pages(call, node, from);
	note_growth_told(node, size);
}

bool tell_growth(struct call *call, struct node *node, off_t size)
{
	if (!growth_needs_steps(call, node, size)) {
		note_growth_told(node, size);
		return false;
	}
	fetch_last_byte(call, node, size);
	if (!has_only_grown_to(node, size))
		return true;

	struct fingerprint end = node->version.fingerprint;
	unsigned edits = node->version.edits;
	drop_pages(call, node, 0);
	/* Even if another's reply has had that size meanwhile, as the drop may have voided it. */
	if (edits == node->version.edits)
		store_last_byte(node, end);
	note_growth_told(node, size);
	return true;
}

/* The drop also waits for reads that are on their way here, and they are refused meanwhile. */
static bool rewrite_needs_steps(const struct call *call, const struct node *node)
{
	const struct content *content = node->content;

	return reply_may_be_ignored(call, node) ||
	       (has_other_readers(call, node) &&
		(content->reading || call->began - content->used < LONGEST_GRACE));
}

/* Returns whether it let go of the lock. */
static bool tell_rewrite(struct call *call, struct node *node)
{
	const struct version *version = &node->version;

	if (!may_have_old_pages(node) || !node->files->observer.drop_pages)
		return false;
	if (!rewrite_needs_steps(call, node)) {
		/* Whoever asks again has had the last reply, and nothing has crossed that. */
		node->told.cleared = node->told.rewrites;
		return false;
	}
	if (node->status.size > version->old_size)
		fetch_last_byte(call, node, node->status.size);
	if (!readers_are_ready(call, node))
		return true;

	unsigned told = node->told.rewrites, rewrites = version->rewrites;
	drop_pages(call, node, 0);
	/* While a rewrite is untold the kernel gets no pages, so one drop does for later ones too.
	 */
	if (told != rewrites && told == node->told.rewrites)
		rewrites = version->rewrites;
	if (rewrites == version->rewrites) {
		node->told.cleared = rewrites;
		note_status_told(node);
		store_last_byte(node, version->fingerprint);
	}
	return true;
}

static int check_readers(struct call *call, struct node *node, struct reader *asker)
{
	for (;;) {
		int r = asker ? reader_check(call, asker) : 0;
		if (r < 0 || readers_are_ready(call, node))
			return r;
		r = await_readers(call, node);
		if (r < 0)
			return r;
	}
}

int prepare_pages(struct call *call, struct node *node, struct reader *asker)
{
	/* Growth is told once, as there may be more each time. */
	for (bool growth_told = false;;) {
		int r = check_readers(call, node, asker);
		if (r < 0)
			return r;
		if (tell_rewrite(call, node))
			continue;
		if (growth_told || !tell_growth(call, node, node->status.size))
			return 0;
		growth_told = true;
	}
}
