#include "unlock.h"

#include <e2bfs/base/task.h>

#include "../queue/holders.h"
#include "open_file.h"

/* One that waits for uploads, whose publications must come first. */
struct unlocking {
	struct list link;
	struct unlock unlock;
	double began;
};

struct unlocks {
	struct files *files;
	struct list waiting;
	uint64_t begun, queued, last_change;
	struct sponsor sponsor;
};

/* It is sent again after an outage, and so may undo a lock that its holder takes next. */
static void unlock_ended(struct sponsor *sponsor, const struct record *record, int result,
			 const char *sentence)
{
	if (result < 0)
		holders_lose_all(CONTAINER_OF(sponsor, struct unlocks, sponsor)->files);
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

static void submit(struct files *files, struct unlock unlock)
{
	struct unlocks *unlocks = files->unlocks;
	struct change change = { .kind = CHANGE_UNLOCK, .unlock = unlock };
	struct record *record = record_new(&change, NULL);

	if (unlock.ends)
		holder_remove(holder_find(files, unlock.holder));
	record->sponsor = &unlocks->sponsor;
	unlocks->queued++;
	unlocks->last_change = queue_submit_chore(files, record);
	queue_hurry(files, unlocks->last_change);
}

bool unlocks_tick(struct files *files)
{
	LIST_EACH(unlocking, &files->unlocks->waiting, struct unlocking, link) {
		if (drafts_are_publishing(files, unlocking->began))
			return true;
		submit(files, unlocking->unlock);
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
	return r < 0 ? r : queue_await(call, files, unlocks->last_change);
}

int holder_check(struct call *call, const struct holder *holder)
{
	if (!holder || !holder->lost)
		return 0;

	AUTO_FREE char *path = node_path(holder->node);
	return fail(call, -ENOLCK, "the lock on %s was lost, and others may have had it", path);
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

	int loss = waits ? holder_check(call, holder) : 0;
	struct unlocking *unlocking = NEW(struct unlocking);
	drafts_send_off(files, call->cancelled ? NULL : is_guarded, holder);
	*unlocking = (struct unlocking){ .unlock = *unlock, .began = monotonic_now() };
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
	return r < 0 ? r : loss;
}
