#include "status.h"

#include "../cache/freshness.h"
#include "../fetch/ensure.h"
#include "../fetch/ways.h"
#include "../read/content.h"
#include "../read/pages.h"
#include "../read/reader.h"
#include "../write/draft.h"

/* A file that changed this recently, in seconds, may well have changed again. */
#define RESTLESS 60

bool asks_which_file(const struct call *call, const struct node *node)
{
	return !call->deferred ||
	       (!node->version.written_here && node->status.ctime.tv_sec > time(NULL) - RESTLESS);
}

static int await_pin(struct call *call, struct node *node)
{
	const struct pin *pin = node->pin;

	/* An appender does not need to know, and new content makes it of no account. */
	if (pin && pin->unbound && pin->sent && node->version.readers && !node->drafted)
		return queue_await(call, node->files, node->changed);
	return 0;
}

static int refresh_pinned(struct call *call, struct node *node)
{
	int r = await_opening(call, node);
	double asked = monotonic_now();

	if (r == 0)
		r = await_pin(call, node);
	if (r == 0 && !status_is_ahead(node))
		r = queue_await(call, node->files, queue_last_for(node));
	if (r < 0 || status_is_fresh(node, asked))
		return r;

	/* fstat() works on any open file, whatever has become of it. */
	r = content_verify(call, node);
	if (r != -ESTALE)
		return r;
	call->why[0] = '\0';
	return 0;
}

static int refresh_open_file(struct call *call, struct node *node)
{
	int r = refresh_pinned(call, node);

	if (r < 0)
		return r;
	return await_readers(call, node);
}

int refresh_status(struct call *call, struct node *node)
{
	if (node->opens && S_ISREG(node->status.mode))
		return refresh_open_file(call, node);

	int r = ensure_status(call, node);
	if (r != -ESTALE || !(node->opens || node->state == NODE_REMOVED))
		return r;
	call->why[0] = '\0';
	return 0;
}

int reach(struct call *call, struct node *node)
{
	int r = refresh_status(call, node);

	if (r == 0 && !node->opens)
		r = check_way(call, node);
	/* It may have been opened meanwhile. */
	if (r < 0)
		return r;
	return await_readers(call, node);
}

int await_existence(struct call *call, struct node *node)
{
	AUTO_DRAFT *draft = draft_ref(node->draft);

	if (!draft)
		return 0;
	if (node->state == NODE_UNBORN || draft->state == DRAFT_EDITING)
		draft_close(draft, true);
	return draft_await_turn(call, draft);
}

int await_arrival(struct call *call, struct node *node)
{
	int r = await_existence(call, node);

	if (r < 0)
		return r;
	return queue_await(call, node->files, queue_last_for(node));
}
