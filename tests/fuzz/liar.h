/* A channel that makes its answers up. Most are well formed, and about so few names and files that
 * they keep contradicting each other.
 * Threads: ask from any thread. */
#pragma once

#include <e2bfs/channel/channel.h>

#include "dice.h"

struct liar {
	struct channel channel;
	pthread_mutex_t lock;
	struct dice dice;
	uint64_t stamp;
	atomic_bool has_news; /* Set it, and the next request for events gets some. */
};

void liar_init(struct liar *liar, struct dice dice);
void liar_free(struct liar *liar);

/* One of those that it talks about. */
const char *pick_name(struct dice *dice);
off_t pick_size(struct dice *dice);
