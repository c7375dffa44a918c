/* Turns one source of a COPY or an ADD into steps, and the parcels that they take.
 *
 * The server unpacks a parcel, cuts the step's source short at its first wildcard, and moves what
 * is there to the destination. Where that is what Docker does, the step and the parcel are those of
 * E2B's SDK. Elsewhere the parcel is laid out as the destination should be, and the source is ".".
 *
 * Threads: a list of steps belongs to one thread at a time. */
#pragma once

#include "parcel.h"

struct build_steps {
	json_object *all; /* As the API takes them, once the parcels have been measured. */
	struct parcel *parcels;
	size_t parcel_count;
};

void build_steps_free(struct build_steps *steps);

/* The parcels borrow the context and the copy. The recipe only gets remarks. */
int copy_steps_add(struct call *call, const struct context *context,
		   const struct ignore_rules *ignored, struct recipe *recipe,
		   const struct copy *copy, struct build_steps *out);
