/* Makes choices from a fuzzer's input, then from its hash, and at last always chooses 0.
 * Threads: one at a time. */
#pragma once

#include <e2bfs/base/alloc.h>
#include <e2bfs/wire/codec.h>

struct dice {
	const uint8_t *data;
	size_t size, rolls, most_rolls;
	uint64_t seed;
};

static inline struct dice dice_of(const uint8_t *data, size_t size, size_t most_rolls)
{
	return (struct dice){ data, size, 0, most_rolls, wire_hash(data, size, most_rolls) };
}

/* From 0 to one less than `sides`, which is 256 at most. */
static inline unsigned roll(struct dice *dice, unsigned sides)
{
	size_t index = dice->rolls++;

	if (index >= dice->most_rolls)
		return 0;
	if (index < dice->size)
		return dice->data[index] % sides;
	return wire_hash(&index, sizeof(index), dice->seed) % sides;
}

static inline bool one_in(struct dice *dice, unsigned sides)
{
	return roll(dice, sides) == sides - 1;
}

#define PICK(dice, choices) (choices)[roll(dice, COUNT_OF(choices))]
