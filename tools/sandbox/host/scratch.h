/* The directory that holds the sandbox's /tmp, /var/tmp and /root. It is on disk, since logs of
 * many gigabytes go there. A run holds a lock on its own, so an unlocked one is a leftover. */
#pragma once

#include <e2bfs/base/call.h>

#define SCRATCH_TMP "tmp"
#define SCRATCH_VAR_TMP "var-tmp"
#define SCRATCH_ROOT "root"

struct scratch {
	char *path;
	int lock; /* Negative if the user chose the directory, which is then kept. */
};

/* Uses `chosen`, or with NULL makes a directory for this run. */
int scratch_open(struct call *call, const char *chosen, struct scratch *scratch);
void scratch_close(struct scratch *scratch);

/* Removes what this user's killed runs left behind. */
void scratch_sweep(void);
