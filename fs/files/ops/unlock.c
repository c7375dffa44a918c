#include "unlock.h"
#include "../write/drafts.h"

#include <e2bfs/base/task.h>

#include "../queue/holders.h"
#include "open_file.h"

/* One that waits for uploads, whose publications must come first. */
struct unlocking {
	struct list link;
	struct unlock unlock;
	uint64_t era;
	double began;
};

struct unlocks {
	struct files *files;
	struct list waiting;
	uint64_t begun, queued, last_change;
	uint64_t refused_era; /* Of the last that came too late. */
	struct sponsor sponsor;
};

static void unlock_ended(struct sponsor *sponsor, const struct record *record, int result,
			 const char *sentence)
{
	struct unlocks *unlocks = CONTAINER_OF(sponsor, struct unlocks, sponsor);

	/* After an outage it is sent again, and might then undo a lock that is taken next. */
	if (result == -ENOLCK)
		unlocks->refused_era = record->era;
	else if (result < 0)
		holders_lose_all(unlocks->files);
}

struct unlocks *unlocks_new(struct files *files)
{
	struct unlocks *unlocks = NEW(struct unlocks);

	unlocks->files = files;
	unlocks->sponsor.ended = unlock_ended;
	list_init(&unlocks->waiting);
	return unlocks;
}

void unlocks_free(struct unlocks *unlocks)
{
	LIST_EACH(unlocking, &unlocks->waiting, struct unlocking, link)
		free(unlocking);
	free(unlocks);
}

static void submit(struct files *files, const struct unlocking *unlocking)
{
	struct unlocks *unlocks = files->unlocks;
	struct change change = { .kind = CHANGE_UNLOCK, .unlock = unlocking->unlock };
	struct record *record = record_new(&change, NULL);

	if (change.unlock.ends)
		holder_remove(holder_find(files, change.unlock.holder));
	record->era = unlocking->era;
	record->sponsor = &unlocks->sponsor;
	unlocks->queued++;
	unlocks->last_change = queue_submit_chore(files, record);
	queue_hurry(files, unlocks->last_change);
}

int lock_was_lost(struct call *call, const struct node *node)
{
	AUTO_FREE char *path = node_path(node);

	return fail(call, -ENOLCK, "the lock on %s was lost, and others may have had it", path);
}

bool unlocks_tick(struct files *files)
{
	LIST_EACH(unlocking, &files->unlocks->waiting, struct unlocking, link) {
		if (drafts_are_publishing(files, unlocking->began))
			return true;
		submit(files, unlocking);
		list_remove(&unlocking->link);
		free(unlocking);
	}
	return false;
}

int unlocks_await(struct call *call, struct files *files)
{
	const struct unlocks *unlocks = files->unlocks;
	uint64_t begun = unlocks->begun;
	int r = 0;

	while (r == 0 && unlocks_tick(files) && unlocks->queued < begun)
		r = files_wait(call, files);
	if (r < 0)
		return r;
	return queue_await(call, files, unlocks->last_change);
}

/* Whether new content that has not been closed is the holder's work. Anybody else's stays whole. */
static bool is_guarded(const void *context, const struct draft *draft)
{
	const struct holder *holder = context;

	if (!holder->was_exclusive)
		return false;
	if (draft->node == holder->node)
		return true;

	pid_t process = task_process(draft->writer.thread);
	return process && process == task_process(holder->writer.thread);
}

int file_unlock(struct call *call, struct open_file *file, const struct unlock *unlock, bool waits)
{
	struct files *files = file->node->files;

	LOCKED(&files->lock);
	struct holder *holder = holder_find(files, unlock->holder);
	if (!holder || !holder->may_hold) {
		if (unlock->ends)
			holder_remove(holder);
		return 0;
	}

	bool was_lost = holder->lost;
	uint64_t era = holder->era;
	struct unlocking *unlocking = NEW(struct unlocking);
	drafts_send_off(files, call->cancelled ? NULL : is_guarded, holder);
	*unlocking = (struct unlocking){ .unlock = *unlock,
					 .era = waits ? era : 0,
					 .began = monotonic_now() };
	list_append(&files->unlocks->waiting, &unlocking->link);
	files->unlocks->begun++;
	if (unlocks_tick(files))
		files_keep_ticking(files);
	if (!waits)
		return 0;

	int r = unlocks_await(call, files);
	if (r == 0 && file->authored)
		r = draft_result(call, file->draft);
	if (r == 0)
		r = link_check(call, files->channel->link);
	if (r == 0 && (was_lost || (era && era == files->unlocks->refused_era)))
		return lock_was_lost(call, file->node);
	return r;
}
