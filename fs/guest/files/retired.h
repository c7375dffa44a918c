/* The numbers that were last given up, so that a late request does not bring one back. Numbers
 * rise, and no request is late by as many as are remembered. It has no lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RETIRED_NUMBERS 16384

struct retired {
	uint64_t numbers[RETIRED_NUMBERS];
};

static inline void retire(struct retired *retired, uint64_t number)
{
	retired->numbers[number % RETIRED_NUMBERS] = number;
}

static inline bool is_retired(const struct retired *retired, uint64_t number)
{
	return retired->numbers[number % RETIRED_NUMBERS] == number;
}
