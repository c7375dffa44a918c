/* The credentials with which the server pulls a private base image. No sentence made here has any
 * part of them.
 * Threads: read-only once read. */
#pragma once

#include "words.h"

/* Zero has none. */
struct registry_login {
	json_object *request; /* As the API takes it. */
	char *host, *origin;  /* For the log. */
	struct words secrets; /* What to keep out of the log, should the server repeat it. */
};

void registry_login_free(struct registry_login *login);

/* From Docker's config.json, the key of a Google service account, or KEY=VALUE lines. `text` has
 * plain newlines. For both functions, the caller frees *out in any case. */
int registry_login_parse(struct call *call, const char *image, const char *name, const char *text,
			 struct registry_login *out);
/* Gives none if the environment has none for the image's registry. */
int registry_login_from_environment(struct call *call, const char *image,
				    struct registry_login *out);
