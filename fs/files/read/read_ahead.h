/* Fetching what follows a run of reads, in proportion to how much of it has been used. */
#pragma once

#include "content.h"

/* For each read, before it is served. It drops the ranges that no run is near. Returns whether
 * the read looks like one that nobody waits for yet. */
bool note_read(struct content *content, struct extent extent);
void read_ahead(struct content *content);
