/* How many bytes one request should carry on the present link, so that none is ever long.
 * Threads: call from any thread, with or without a lock. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#define LARGEST_REQUEST (4UL << 20)

struct pace {
	atomic_size_t size;
};

void pace_init(struct pace *pace);
void pace_succeeded(struct pace *pace, size_t bytes, double seconds);
/* The same where the time may have gone into something else, so that it can only be raised. */
void pace_allow(struct pace *pace, size_t bytes, double seconds);
void pace_failed(struct pace *pace, size_t bytes);
