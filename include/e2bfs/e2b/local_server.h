/* An e2bfs-sandbox of our own. It ends when we do, even if we are killed.
 * Threads: a server belongs to one thread at a time. */
#pragma once

#include <e2bfs/base/call.h>

struct local_server {
	char *url, *token;

	/* Private. */
	pid_t pid;
	int input, output, complaints;
};

/* Returns once it listens. Stop it whatever the result. With `network`, it shares ours. */
int local_server_start(struct call *call, const char *home, bool network,
		       struct local_server *server);
/* Any thread may ask, between the start and the stop. */
bool local_server_has_ended(const struct local_server *server);
void local_server_stop(struct local_server *server);
