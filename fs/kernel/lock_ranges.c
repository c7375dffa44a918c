#include "lock_ranges.h"

#include <sys/param.h>

static struct lock_range *begin(const struct buf *sorted)
{
	return (struct lock_range *)sorted->data;
}

static size_t count(const struct buf *sorted)
{
	return sorted->length / sizeof(struct lock_range);
}

void lock_ranges_free(struct lock_ranges *ranges)
{
	buf_free(&ranges->sorted);
}

static void append(struct buf *sorted, struct lock_range range)
{
	struct lock_range *last = count(sorted) ? &begin(sorted)[count(sorted) - 1] : NULL;

	if (range.strength == STRENGTH_NONE)
		return;
	if (last && last->strength == range.strength && last->last + 1 == range.first)
		last->last = range.last;
	else
		buf_add(sorted, &range, sizeof(range));
}

void lock_ranges_set(struct lock_ranges *ranges, struct lock_range range)
{
	AUTO_BUF old = ranges->sorted;

	ranges->sorted = (struct buf){ 0 };
	for (size_t i = 0; i < count(&old) && begin(&old)[i].first < range.first; i++) {
		struct lock_range before = begin(&old)[i];
		before.last = MIN(before.last, range.first - 1);
		append(&ranges->sorted, before);
	}
	append(&ranges->sorted, range);
	for (size_t i = 0; i < count(&old); i++) {
		struct lock_range after = begin(&old)[i];
		if (after.last <= range.last)
			continue;
		after.first = MAX(after.first, range.last + 1);
		append(&ranges->sorted, after);
	}
}

const struct lock_range *lock_ranges_obstacle(const struct lock_ranges *ranges,
					      struct lock_range wanted)
{
	for (size_t i = 0; i < count(&ranges->sorted); i++) {
		const struct lock_range *held = &begin(&ranges->sorted)[i];
		if (held->first <= wanted.last && held->last >= wanted.first &&
		    MAX(held->strength, wanted.strength) == STRENGTH_EXCLUSIVE)
			return held;
	}
	return NULL;
}

bool lock_ranges_lack(const struct lock_ranges *ranges, struct lock_range range,
		      struct lock_range *out)
{
	*out = (struct lock_range){ STRENGTH_NONE, range.first, range.last };
	for (size_t i = 0; i < count(&ranges->sorted); i++) {
		const struct lock_range *held = &begin(&ranges->sorted)[i];
		if (held->last < out->first)
			continue;
		if (held->first > out->first) {
			out->last = MIN(range.last, held->first - 1);
			break;
		}
		if (held->strength < range.strength) {
			*out = (struct lock_range){ held->strength, out->first,
						    MIN(range.last, held->last) };
			break;
		}
		if (held->last >= range.last)
			return false;
		out->first = held->last + 1;
	}
	return range.strength != STRENGTH_NONE;
}
