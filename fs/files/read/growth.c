#include "growth.h"

#include <e2bfs/base/task.h>

#include "../cache/lease.h"
#include "../cache/version.h"
#include "content.h"
#include "pages.h"

/* One that has waited for the last page keeps it, and looks at the size only when it next runs. */
static bool may_hold_old_end(const struct call *call, const struct node *node, double dropped_at)
{
	struct task_status task;

	if (!node->content || monotonic_now() - node->told.end_read_at > LONGEST_GRACE)
		return false;
	LIST_EACH(reader, &node->content->readers, struct reader, link)
		if (is_another_on_pages(call, reader) && reader->asked_at < dropped_at &&
		    task_status_read(reader->thread, &task) && !task.asleep)
			return true;
	return false;
}

static bool has_other_readers(const struct call *call, const struct node *node)
{
	if (!node->content)
		return false;
	LIST_EACH(reader, &node->content->readers, struct reader, link)
		if (is_another_on_pages(call, reader))
			return true;
	return false;
}

static bool growth_is_untold(const struct node *node, off_t size)
{
	return node->told.rewrites == node->version.rewrites && size > node->told.sure_size &&
	       size <= node->status.size;
}

bool clear_for_growth(const struct call *call, struct node *node, off_t from, off_t size)
{
	const struct files_observer *observer = &node->files->observer;

	if (!observer->growing || !growth_is_untold(node, size))
		return false;

	bool is_shared = has_other_readers(call, node);
	if (is_shared) {
		UNLOCKED(&node->files->lock);
		observer->growing(observer->context, node, from);
	}

	double dropped_at = monotonic_now();
	while (is_shared && monotonic_now() - dropped_at < LONGEST_GRACE &&
	       may_hold_old_end(call, node, dropped_at))
		cond_wait_for(&node->files->changed, &node->files->lock, GRACE_STEP);
	if (growth_is_untold(node, size))
		node->told.sure_size = size;
	return is_shared;
}

bool tell_growth(struct call *call, struct node *node, off_t size)
{
	const struct files_observer *observer = &node->files->observer;
	unsigned edits = node->version.edits;
	AUTO_BUF last = { 0 };

	if (!clear_for_growth(call, node, 0, size))
		return false;

	/* Failing this, the kernel hears of the size with its next question. */
	if (!status_is_ahead(node) &&
	    content_read(call, node, (struct extent){ size - 1, 1 }, &last) < 0)
		call->why[0] = '\0';
	if (last.length == 1 && edits == node->version.edits) {
		node->told.size = MAX(node->told.size, size);
		UNLOCKED(&node->files->lock);
		observer->grown(observer->context, node, size, last.data[0]);
	}
	return true;
}

int prepare_pages(struct call *call, struct node *node)
{
	int r = await_readers(call, node);

	if (r == 0 && tell_growth(call, node, node->status.size))
		r = await_readers(call, node);
	return r;
}
