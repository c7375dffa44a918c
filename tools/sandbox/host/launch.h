/* The outer half: sets the sandbox up, announces it, and waits for a reason to end it. */
#pragma once

#include <stdint.h>

#include <e2bfs/base/call.h>

#include "settings.h"

struct options {
	const char *home;
	const char *scratch; /* NULL for one that lasts as long as this run. */
	uint16_t port;
	bool network;
	bool busybox;
	bool exit_with_stdin;
	struct settings settings;
};

/* Returns once no process of the sandbox is left. */
int launch(struct call *call, struct options *options);
