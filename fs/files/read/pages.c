#include "pages.h"

#include <e2bfs/base/task.h>

#include "../cache/lease.h"
#include "../cache/version.h"
#include "../queue/queue.h"
#include "content.h"

#define MOST_PROOFS 8
#define MOST_POSITIONS 64
#define LONGEST_UNTOLD 1.0

/* Where the caller's descriptors of a file stand. We cannot tell which is which. */
struct positions {
	off_t at[MOST_POSITIONS];
	size_t count;
};

static struct positions caller_positions(const struct call *call, struct node *node)
{
	uint64_t number = node_number(node);
	struct positions positions;

	UNLOCKED(&node->files->lock);
	positions.count = task_file_positions(call->pid, number, positions.at, MOST_POSITIONS);
	return positions;
}

/* Whether the reader's version has been shown to end there. */
static bool was_an_end(const struct reader *reader, off_t position)
{
	return position == reader->mark.size || position == reader->pass.mark.size ||
	       position == reader->node->version.old_size;
}

/* From the best to the worst. */
enum standing {
	AT_THE_START,
	FOLLOWING, /* For one at the end of a file, a mere touch must not be fatal. */
	PAST_THE_END,
	MIDWAY,
};

static enum standing standing_at(const struct reader *reader, off_t position)
{
	const struct node *node = reader->node;

	if (position == 0)
		return AT_THE_START;
	if (!was_an_end(reader, position))
		return MIDWAY;
	if (reader->mark.breaks == node->version.breaks)
		return FOLLOWING;
	return position >= node->status.size ? PAST_THE_END : MIDWAY;
}

static enum standing find_standing(const struct call *call, struct reader *reader)
{
	const struct pass *pass = &reader->pass;
	struct positions positions = caller_positions(call, reader->node);
	enum standing worst = AT_THE_START;

	/* The caller is hidden from us. */
	if (!positions.count && pass->delivered)
		return pass->reached_end ? standing_at(reader, pass->mark.size) : MIDWAY;
	for (size_t i = 0; i < positions.count; i++)
		worst = MAX(worst, standing_at(reader, positions.at[i]));
	return worst;
}

int reader_check(struct call *call, struct reader *reader)
{
	struct node *node = reader->node;
	int r = 0;

	reader->thread = call->pid;
	reader->checked_at = monotonic_now();
	if (reader->mark.rewrites != node->version.rewrites) {
		if (node->version.doubtful && !status_is_ahead(node))
			r = content_prove(call, node);
		if (r < 0)
			return r;

		enum standing standing = find_standing(call, reader);
		if (standing == PAST_THE_END)
			return 0;
		if (standing == MIDWAY)
			r = fail_as_outdated(call, node);
		/* It has sought there, or reads by offsets. */
		if (standing == AT_THE_START && reader->pass.reached_end)
			reader->pass = (struct pass){ .mark = mark_of(node) };
	}
	reader_catch_up(reader);
	return r;
}

/* Each new size costs the kernel all of its pages, and us a proof. */
static bool can_wait_to_hear_of_growth(const struct reader *reader)
{
	const struct node *node = reader->node;
	double longest = MIN(LONGEST_UNTOLD, node->files->options.cache_timeout);

	return reader->pass.delivered && reader->pass.edits == node->version.edits &&
	       node->status.size > node->told.size &&
	       monotonic_now() - reader->checked_at < longest;
}

bool reader_has_what_was_told(const struct reader *reader)
{
	const struct node *node = reader->node;

	return node->told.edits == node->version.edits &&
	       reader->mark.rewrites == node->version.rewrites && !has_old_pages(node) &&
	       !size_must_shrink(node);
}

bool reader_keeps_its_end(struct call *call, struct reader *reader)
{
	struct node *node = reader->node;

	if (!reader_is_owed_an_end(reader) && !can_wait_to_hear_of_growth(reader))
		return false;

	struct positions positions = caller_positions(call, node);
	bool is_midway =
		positions.count == 1 && positions.at[0] > 0 && positions.at[0] < node->told.size;
	if (!reader_has_what_was_told(reader))
		return false;
	if (!reader_is_owed_an_end(reader) || node->told.size > reader->pass.end)
		return is_midway && can_wait_to_hear_of_growth(reader);
	/* The kernel reads ahead, so the caller may need some more reads to get there. */
	if (!is_midway)
		reader->pass.outrun = 0;
	return true;
}

bool is_another_on_pages(const struct call *call, const struct reader *reader)
{
	return !reader->direct && !reader->head && reader->thread != call->pid;
}

bool thread_is_astir(pid_t thread)
{
	struct task_status task;

	return reply_is_on_its_way(thread) || (task_status_read(thread, &task) && !task.asleep);
}

static bool may_be_among_pages(const struct call *call, const struct reader *reader, double since)
{
	double waited = monotonic_now() - since;

	if (!is_another_on_pages(call, reader) || waited > LONGEST_GRACE)
		return false;
	return waited < SHORTEST_GRACE || thread_is_astir(reader->thread);
}

static bool needs_grace(const struct call *call, const struct node *node)
{
	const struct version *version = &node->version;

	if (!node->content || node->told.rewrites == version->rewrites)
		return false;
	/* The old version's last byte may be on its way to the pages. */
	if (node->told.steps && monotonic_now() - version->rewritten_at < LONGEST_GRACE)
		return true;
	LIST_EACH(reader, &node->content->readers, struct reader, link)
		if (reader->mark.rewrites != version->rewrites &&
		    may_be_among_pages(call, reader, version->rewritten_at))
			return true;
	return false;
}

/* A change of ours that leaves the fingerprint, such as a rename, does not settle the doubt. */
static bool needs_proof(const struct node *node)
{
	const struct version *version = &node->version;

	return version->readers && version->doubtful &&
	       (!status_is_ahead(node) || (version->fingerprint.size && !node->drafted));
}

static int prove(struct call *call, struct node *node)
{
	int r = queue_await(call, node->files, node->changed);

	return r < 0 ? r : content_prove(call, node);
}

bool readers_are_ready(const struct call *call, const struct node *node)
{
	return !needs_proof(node) && !needs_grace(call, node);
}

int await_readers(struct call *call, struct node *node)
{
	int r = 0;

	for (unsigned proofs = 0; r == 0 && !readers_are_ready(call, node);) {
		if (!needs_proof(node)) {
			proofs = 0;
			cond_wait_for(&node->files->changed, &node->files->lock, GRACE_STEP);
			r = call_check(call);
		} else if (++proofs == MOST_PROOFS || (r = prove(call, node)) == -ESTALE) {
			version_break(node);
			call->why[0] = '\0';
			r = 0;
		}
	}
	return r;
}

bool follower_is_behind(struct call *call, struct node *node)
{
	struct positions positions = caller_positions(call, node);
	bool was_at_end = false;

	if (!node->content || positions.count != 1)
		return false;
	LIST_EACH(reader, &node->content->readers, struct reader, link)
		was_at_end |= positions.at[0] >= MAX(reader->mark.size, reader->pass.mark.size);
	return was_at_end && content_verify(call, node) == 0 && positions.at[0] < node->status.size;
}
