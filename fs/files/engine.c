#include "engine.h"

#define TICK 0.025 /* Seconds. */

int files_ask(struct call *call, struct files *files, const struct question *question,
	      struct answer *answer)
{
	UNLOCKED(&files->lock);
	return channel_ask(call, files->channel, question, answer);
}

static void tick_while_busy(void *context)
{
	struct files *files = context;
	struct call call = { .stop = &files->stopping };

	LOCKED(&files->lock);
	do {
		UNLOCKED(&files->lock);
		call_sleep(&call, TICK);
	} while (!files->stopping && files->tick(files));
	files->ticking = false;
}

void files_keep_ticking(struct files *files)
{
	if (!files->ticking)
		workers_run(files->workers, tick_while_busy, files);
	files->ticking = true;
}
