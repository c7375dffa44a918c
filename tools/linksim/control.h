/* The commands that change the link while it runs. `--help` describes them. */
#pragma once

#include "link.h"

/* Both take the text apart in place, and return NULL or a sentence that is valid until the next
 * call. A command that fails changes nothing. */
const char *control_run(struct link *link, char *line);
const char *control_set(struct link *link, char *words);
