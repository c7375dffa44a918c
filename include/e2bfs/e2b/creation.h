/* Making a sandbox.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/e2b/control.h>

/* Takes in a mount option such as metadata=KEY=VALUE, as fields of the create request. *fields is
 * made on first use, and the caller owns it. Returns 0 if the option is none of these, else 1. No
 * sentence repeats a value, which may be a secret. */
int creation_add_option(struct call *call, const char *option, json_object **fields);

struct creation_order {
	const char *template; /* Or a snapshot. */
	unsigned seconds;
	json_object *fields; /* From creation_add_option(), or NULL. */
	double patience; /* For so many seconds, a sandbox whose reply was lost is looked for. */
};

/* Makes one sandbox, which pauses at its end, and never two, whatever happens to the reply. */
int creation_run(struct call *call, struct api *api, const struct creation_order *order,
		 struct sandbox_info *info);

/* Fails if the sandbox that was made with those fields should be private, and is not. */
int creation_check_privacy(struct call *call, json_object *fields, const struct sandbox_info *info);
