/* The handlers that move content in bulk, and in any order: those of wire/reads.h, and
 * REQUEST_STAGE. */
#pragma once

#include "../errand.h"
#include "holdings.h"

int serve_read(const struct holdings *holdings, struct errand *errand);
int serve_seek(const struct holdings *holdings, struct errand *errand);
int serve_stage(const struct holdings *holdings, struct errand *errand);
