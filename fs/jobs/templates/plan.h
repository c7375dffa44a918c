/* All that a build needs from this machine: its steps, and the files of each COPY. Making a plan
 * sends nothing, so bad input is found before a build is requested.
 * Threads: a plan belongs to one thread at a time. */
#pragma once

#include <e2bfs/jobs/template.h>

#include "dockerfile.h"
#include "parcel.h"

struct plan {
	struct context *context;
	char *dockerfile; /* Its name, for sentences. */
	struct recipe recipe;
	struct parcel *parcels; /* One for each of the recipe's copies. */
};

#define AUTO_PLAN AUTO(plan_free) struct plan
void plan_free(struct plan *plan);

/* *out must be zero; the caller frees it in any case. */
int plan_make(struct call *call, const struct template_request *request, struct plan *out);

/* Puts the file and line of a COPY before the call's sentence, and yields error. */
int plan_blame(struct call *call, const struct plan *plan, size_t copy, int error);

/* The body of the request that starts the build, once the parcels have been measured. The caller
 * owns it. */
json_object *plan_describe(const struct plan *plan, const struct template_settings *settings);
