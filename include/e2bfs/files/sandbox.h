/* One sandbox, from which all its state hangs. A mount may hold hundreds; an idle one has no
 * thread.
 * Threads: call from any thread. Fields are read-only unless atomic. */
#pragma once

#include <e2bfs/files/files.h>

struct sandbox_config {
	struct envd_config envd;
	struct budget *budget; /* Borrowed, and shared by the mount's sandboxes. */
	struct files_options files;
	bool compresses;
};

struct sandbox {
	struct envd *envd;
	struct channel *channel;
	struct files *files;
	struct budget *budget;

	/* What makes the sandbox busy, besides transfers. */
	atomic_int running_jobs;
	_Atomic double last_used;
};

/* Reaches the sandbox and starts e2bfs-guest. Set call->patience to fail soon if it does not
 * answer. */
int sandbox_open(struct call *call, const struct sandbox_config *config, struct sandbox **out);

/* Delivers what is waiting while the link holds, logs what could not be, tidies the spool, and
 * frees the sandbox. Accepts NULL. Nothing may be using it. */
void sandbox_close(struct sandbox *sandbox);

/* Notes a call that a user made. */
void sandbox_touch(struct sandbox *sandbox);
