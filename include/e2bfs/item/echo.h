/* An echo is a change that somebody else has made, for the kernel layer to make again as a local
 * call, which changes nothing but is heard by inotify.
 * Threads: these are plain values. */
#pragma once

#include <e2bfs/files/event_kind.h>
#include <e2bfs/item/item.h>

/* The way to a name. The first step is a directory, and its name is the path from the mount's root.
 * The last has the zero item if the file is not known. With no steps, it is somewhere else. */
struct echo_path {
	struct echo_step {
		struct item item; /* Held. It has a recall(). */
		char *name;
	} * steps;
	size_t count;
};

/* A move replaces the item that it is `at`. That of a creation is a directory or a regular file. */
struct echo {
	enum event_kind kind;
	unsigned marks;
	struct echo_path at, from;
};

void echo_free(struct echo *echo);
