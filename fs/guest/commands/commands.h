/* Serves the requests about commands. All that is known of a command is in the spool or with its
 * supervisor, so nothing is lost with this process.
 * Threads: call from any thread. */
#pragma once

#include "../errand.h"
#include "../premises.h"

struct guest_commands {
	const struct premises *premises; /* Borrowed. */
	atomic_ullong newest_follower;
};

int guest_commands_serve(struct guest_commands *commands, enum request_kind kind,
			 struct errand *errand);
