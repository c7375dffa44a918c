/* All that a build needs from this machine: its settings, its steps, and the files of each COPY.
 * Making a plan sends nothing, so bad input is found before a build is requested.
 * Threads: a plan belongs to one thread at a time. */
#pragma once

#include "copy_steps.h"
#include "e2b_toml.h"
#include "registry.h"

struct plan {
	const struct template_request *request; /* Borrowed. */
	struct context *context;

	/* The files that were read, by the names that sentences use. NULL if there is none. */
	const char *config_name, *dockerfile_name;
	char *ignore_name;

	struct e2b_toml config;
	struct recipe recipe;
	struct build_steps steps;
	struct registry_login login;

	/* From the request, or else the e2b.toml, or else the Dockerfile. Borrowed, or NULL or 0.
	 */
	const char *start_command, *ready_command;
	unsigned cpus, memory_mb;
};

#define AUTO_PLAN AUTO(plan_free) struct plan
void plan_free(struct plan *plan);

/* *out must be zero; the caller frees it in any case. */
int plan_make(struct call *call, const struct template_request *request, struct plan *out);

/* The body of the request that starts the build, once the parcels have been measured. The caller
 * owns it. */
json_object *plan_describe(const struct plan *plan);
