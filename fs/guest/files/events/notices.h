/* inotify, with the two halves of a move put together and the mounts' hidden names left out.
 * Threads: one at a time may drain a notifier. */
#pragma once

#include <e2bfs/wire/events.h>

#define NO_WATCH (-1)

struct notice {
	enum event_kind kind;
	unsigned marks;
	/* Either half of a move may have NO_WATCH, and then an empty name. */
	int watch, from_watch;
	const char *name, *from_name;
};

struct notice_hooks {
	void (*take)(void *context, const struct notice *notice);
	void (*watch_ended)(void *context, int watch);
	void (*moved)(void *context); /* Only needed with notifier_watch_way(). */
};

/* A descriptor, or a negative errno. */
int notifier_open(void);
/* Watches the directory with that name, or with "" the descriptor's. Returns the watch, which is
 * the same one for the same directory, or a negative errno. */
int notifier_watch(int notifier, int fd, const char *name);
/* Listens for a move of any readable directory that a slash follows in the absolute path.
 * A later notifier_watch() of one of them undoes it for that one. */
void notifier_watch_way(int notifier, const char *path);
/* How many watches the user may have in all. */
size_t notifier_limit(void);

/* Waits a moment for something to drain. */
void notifier_await(int notifier);
/* Takes all that has happened, or in a storm a good deal of it. */
void notifier_drain(int notifier, const struct notice_hooks *hooks, void *context);
