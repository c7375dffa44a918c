/* Sends a parcel to the server's store, unless it is there already. A PUT cannot be resumed, so
 * every attempt asks for a fresh link and packs again from the first byte.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/e2b/builds.h>

#include "parcel.h"
#include "report.h"

/* What the uploads of one build share. All is borrowed. */
struct upload_route {
	struct api *api;
	const struct build_ids *ids;
	struct link *store;
	struct report *report;
	double outage; /* The store's. */
};

/* The stage's total must count the parcel. */
int parcel_upload(struct call *call, const struct upload_route *route, struct parcel *parcel,
		  struct stage *stage);
