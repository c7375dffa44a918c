/* How many bytes one request should carry on the present link, so that none is ever long.
 * Threads: call from any thread, with or without a lock. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <sys/param.h>

#define LARGEST_REQUEST (4UL << 20)

struct pace {
	atomic_size_t size;
};

/* What packed bytes count for. The next may not shrink as much, and must not then take very long.
 */
static inline size_t pace_weight(size_t packed, size_t unpacked)
{
	return MAX(packed, unpacked / 4);
}

void pace_init(struct pace *pace);
void pace_succeeded(struct pace *pace, size_t bytes, double seconds);
/* The same where the time may have gone into something else, so that it can only be raised. */
void pace_allow(struct pace *pace, size_t bytes, double seconds);
void pace_failed(struct pace *pace, size_t bytes);
