/* Turns a Dockerfile into a recipe for what Docker would build. Where the steps of E2B's SDK do
 * that, it makes the same ones, since their text is the key of the server's cache.
 * Threads: call from any thread. */
#pragma once

#include "recipe.h"

struct dockerfile {
	const char *name;
	const char *text;       /* With plain newlines. */
	json_object *arguments; /* Optional: values for its ARGs. */
	const char *target;     /* Optional: the stage to build, if not the last. */
};

/* Sentences begin with "NAME:LINE: ". *out must be zero, and the caller frees it in any case. */
int dockerfile_parse(struct call *call, const struct dockerfile *file, struct recipe *out);
