/* Serves REQUEST_EVENTS: the lookout's journal, with what each name has become. A storm gets a
 * bounded share of the link, and beyond that is told as overflows of its directories.
 * Threads: as for errand.h. */
#pragma once

#include "../../errand.h"
#include "../holdings.h"

int serve_events(const struct holdings *holdings, struct errand *errand);
