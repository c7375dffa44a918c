/* The handler of wire/deltas.h. */
#pragma once

#include "../errand.h"
#include "holdings.h"
#include "piece_index.h"

int serve_match(const struct holdings *holdings, struct piece_indexes *indexes,
		struct errand *errand);
