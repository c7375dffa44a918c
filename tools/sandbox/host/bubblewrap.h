/* Starts the inner half under bubblewrap, in namespaces of its own.
 *
 * Inside, `user` is always the owner of the home directory. An ordinary caller can map no other
 * ID. Root maps a second one for `root`: its own, or a spare one if the home is root's too. */
#pragma once

#include "launch.h"

struct bubblewrap {
	pid_t pid;
	int control;
	int errors; /* The sandbox's standard error. It reaches its end when the sandbox does. */
};

/* Returns once the server is ready. Call bubblewrap_stop() whatever the result. */
int bubblewrap_start(struct call *call, struct options *options, const char *scratch,
		     struct bubblewrap *sandbox);

/* Returns once every process inside is gone. */
void bubblewrap_stop(struct bubblewrap *sandbox);
