/* What `run` and `shell` say about a command besides its text. Threads: the main one. */
#pragma once

#include "job.h"

struct setup {
	const char *directory; /* As it was typed, or NULL. Borrowed. */
	struct buf variables;  /* As `env` wants them. */
	bool terminal;
};

#define AUTO_SETUP AUTO(setup_free) struct setup
void setup_free(struct setup *setup);

/* KEY=VALUE, or KEY for its value here. */
int setup_add_variable(struct call *call, struct setup *setup, const char *argument);
/* Writes them to the job's inputs. With no variables, what the user wrote to `env` stays. */
int setup_write(struct call *call, const struct setup *setup, const struct local_job *job);
