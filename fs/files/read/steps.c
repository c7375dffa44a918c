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
		    thread_is_astir(reader->thread))
			return true;
	return false;
}

static bool shrink_is_landing(const struct call *call, const struct node *node)
{
	pid_t hearer = node->told.shrink_hearer;

	return has_just_shrunk(node) && hearer != call->pid && thread_is_astir(hearer);
}

static void pause_briefly(struct node *node)
{
	cond_wait_for(&node->files->changed, &node->files->lock, GRACE_STEP);
}

static void drop_pages(const struct call *call, struct node *node, off_t from)
{
	const struct files_observer *observer = &node->files->observer;

	/* The drop would cross that reply, and no step can make up for it. */
	while (shrink_is_landing(call, node))
		pause_briefly(node);

	double began = monotonic_now();
	node->told.steps++;
	{
		UNLOCKED(&node->files->lock);
		observer->drop_pages(observer->context, node, from);
	}
	node->told.steps--;
	if (from == 0)
		note_pages_dropped(node, began);

	double ended = node->told.crossed_at = monotonic_now();
	while (monotonic_now() - ended < LONGEST_GRACE && may_be_waking(call, node, ended))
		pause_briefly(node);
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

	if (!end.size || !has_only_grown_to(node, end.size) || size_must_shrink(node))
		return;
	node->told.size = MAX(node->told.size, end.size);
	node->told.paged_at = monotonic_now();
	node->told.steps++;
	{
		UNLOCKED(&node->files->lock);
		observer->lengthen(observer->context, node, end.size, (char)end.last_byte);
	}
	node->told.steps--;
	node->told.crossed_at = monotonic_now();
	/* Not sooner, or another's reply could bring this size first. */
	note_growth_told(node, end.size);
}

static bool growth_needs_steps(const struct call *call, const struct node *node, off_t size)
{
	return node->files->observer.drop_pages && growth_is_untold(node, size) &&
	       !size_must_shrink(node) && has_other_readers(call, node);
}

static void take_steps(const struct call *call, struct node *node)
{
	const struct version *version = &node->version;
	struct fingerprint end = version->fingerprint;
	unsigned edits = version->edits, told = node->told.rewrites;
	bool is_rewrite = told != version->rewrites;

	drop_pages(call, node, 0);
	/* Reads are refused while a rewrite is untold, so the drop does for later changes too. */
	if (is_rewrite && told == node->told.rewrites) {
		note_status_told(node);
		store_last_byte(node, version->fingerprint);
	} else if (edits == version->edits) {
		/* Even if another's reply has had that size, as the drop may have crossed it. */
		store_last_byte(node, end);
	}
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
	if (has_only_grown_to(node, size))
		take_steps(call, node);
	note_growth_told(node, size);
	return true;
}

/* A thread that calls has been through its own opens. */
static void note_opens(const struct call *call, struct node *node)
{
	LIST_EACH(reader, &node->content->readers, struct reader, link)
		if (reader->drops_pages && reader->thread == call->pid)
			note_pages_dropped(node, reader->opened_at);
}

static bool reply_will_drop_pages(const struct call *call, const struct node *node)
{
	bool looks_the_same = node->told.rewrites != node->version.rewrites &&
			      node->told.size == node->status.size &&
			      same_time(node->told.mtime, node->status.mtime);

	return !looks_the_same && node->told.set_at < node->version.rewritten_at &&
	       !reply_may_be_crossed(call, node);
}

/* Unlike a reply, a drop waits for others' reads, which are refused meanwhile. */
static bool others_may_be_fetching(const struct call *call, const struct node *node)
{
	return has_other_readers(call, node) &&
	       (node->content->reading || call->began - node->content->used < LONGEST_GRACE);
}

static bool rewrite_needs_steps(const struct call *call, struct node *node)
{
	bool is_untold = node->told.rewrites != node->version.rewrites;

	if (!node->version.readers || !node->files->observer.drop_pages)
		return false;
	note_opens(call, node);
	if (!has_old_pages(node))
		return is_untold && !size_must_shrink(node) && reply_is_crossed(call, node);
	if (!reply_will_drop_pages(call, node) || others_may_be_fetching(call, node))
		return true;
	/* The caller has had the last reply, or that has long landed. */
	if (!is_untold)
		note_pages_dropped(node, node->told.old_pages_at);
	return false;
}

void tell_rewrite(struct call *call, struct node *node)
{
	if (!node->files->observer.drop_pages)
		return;
	if (!size_must_shrink(node))
		fetch_last_byte(call, node, node->status.size);
	if (readers_are_ready(call, node))
		take_steps(call, node);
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
	const struct version *version = &node->version;

	/* With no fingerprint, a log that was emptied would be a new version at each append. */
	if (version->readers && version->breaks && !version->fingerprint.size &&
	    !version->written_here)
		fetch_last_byte(call, node, node->status.size);

	/* Growth is told once, as there may be more each time. */
	for (bool growth_told = false;;) {
		int r = check_readers(call, node, asker);
		if (r < 0)
			return r;
		if (rewrite_needs_steps(call, node))
			tell_rewrite(call, node);
		else if (!growth_told && tell_growth(call, node, node->status.size))
			growth_told = true;
		else
			return 0;
		r = call_check(call);
		if (r < 0)
			return r;
	}
}
