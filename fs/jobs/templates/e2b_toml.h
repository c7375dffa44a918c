/* e2b.toml, in which E2B's CLI keeps a template's settings.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/jobs/template.h>

#include "words.h"

/* Zero says nothing. */
struct e2b_toml {
	struct template_settings settings;
	unsigned dockerfile_line;
	char *template_name;
	struct words warnings; /* Each begins with "NAME:LINE: ". */
};

void e2b_toml_free(struct e2b_toml *toml);

/* `text` has plain newlines. Sentences begin with "NAME:LINE: ". The caller frees *out in any case.
 */
int e2b_toml_parse(struct call *call, const char *name, const char *text, struct e2b_toml *out);
