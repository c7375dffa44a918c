/* e2bfs-guest's handlers behind a channel, in this process and on this machine's files. It sets the
 * umask to 0 and ignores SIGIO, as the guest does. Requests that give news are not served.
 * Threads: ask from any thread; each request is served on the thread that asks. */
#pragma once

#include <e2bfs/channel/channel.h>

#define NEAR_MOUNT_ID "0123456789abcdef0123456789ab"

enum fate {
	FATE_SERVED,
	FATE_REQUEST_LOST,
	FATE_REPLY_LOST,
};

struct near_guest {
	struct channel channel;
	char *root;    /* An empty directory for the test's files, and the user's home. */
	char *records; /* The guest's own. */

	/* Optional, and called with no lock held, so they may block or change files. The first is
	 * asked before each attempt, and the second is told before the reply is given or lost. */
	enum fate (*decide)(void *context, const struct question *question);
	void (*served)(void *context, const struct question *question);
	void *context;
	atomic_uint attempts[REQUEST_KINDS];
};

/* Makes its directories below $TMPDIR, or /tmp. */
struct near_guest *near_guest_new(void);
/* Removes them. No question may be under way. */
void near_guest_free(struct near_guest *guest);

/* As if it had been killed between two requests. It waits for those that are being served. */
void near_guest_restart(struct near_guest *guest);
/* As dispatch_tick() and dispatch_goodbye(). */
bool near_guest_tick(struct near_guest *guest, double silence);
void near_guest_goodbye(struct near_guest *guest);
