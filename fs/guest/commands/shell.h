/* The login shell that runs a command.
 * Threads: the supervisor has one. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct shell {
	/* All borrowed. On a terminal, a script of blanks asks for an interactive shell. */
	const char *script, *directory;
	const char *variables, *variables_end; /* Each KEY=VALUE ends in a NUL. */
	const char *terminal;                  /* Its device, or NULL for the descriptors. */
	int descriptors[3];

	pid_t pid;
	int setup; /* Private. */
};

int shell_start(struct shell *shell);
/* After its end: whether the user's profile let it get as far as the script. */
bool shell_reached_script(const struct shell *shell);
