#include "payload.h"

struct block *block_new(const void *bytes, size_t length, off_t offset)
{
	struct block *block = xmalloc(sizeof(*block) + length);

	*block = (struct block){ .offset = offset, .length = length };
	memcpy(block->bytes, bytes, length);
	return block;
}

void payload_add(struct payload *payload, struct block *block)
{
	struct block *last = payload->last;

	payload->extents += !last || last->offset + (off_t)last->length != block->offset;
	payload->start = last ? MIN(payload->start, block->offset) : block->offset;
	payload->end = MAX(payload->end, block->offset + (off_t)block->length);
	payload->length += block->length;
	*(last ? &last->next : &payload->first) = block;
	payload->last = block;
}

void payload_free(struct payload *payload)
{
	size_t cost = 0;

	for (struct block *block = payload->first, *next; block; block = next) {
		next = block->next;
		cost += block_cost(block->length);
		free(block);
	}
	if (payload->account)
		budget_give(payload->account, cost);
	*payload = (struct payload){ 0 };
}

void payload_overlay(const struct payload *payload, char *buffer, size_t size, off_t offset)
{
	for (const struct block *block = payload->first; block; block = block->next) {
		off_t from = MAX(offset, block->offset);
		off_t to = MIN(offset + (off_t)size, block->offset + (off_t)block->length);
		if (from < to)
			memcpy(buffer + (from - offset), block->bytes + (from - block->offset),
			       to - from);
	}
}

struct extent payload_next_run(const struct block **block)
{
	struct extent run = { (*block)->offset, 0 };

	for (; *block && (*block)->offset == run.offset + (off_t)run.length;
	     *block = (*block)->next)
		run.length += (*block)->length;
	return run;
}

void payload_add_extents(const struct payload *payload, struct buf *out)
{
	for (const struct block *block = payload->first; block;) {
		struct extent run = payload_next_run(&block);
		wire_extent(WIRE_WRITER(out), &run);
	}
}

void payload_add_iovecs(const struct payload *payload, struct buf *iovecs)
{
	for (struct block *block = payload->first; block; block = block->next)
		buf_add(iovecs, &(struct iovec){ block->bytes, block->length },
			sizeof(struct iovec));
}

void payload_add_slice(struct block **from, struct extent slice, struct buf *iovecs)
{
	for (off_t at = slice.offset, end = at + (off_t)slice.length; at < end;) {
		while (block_end(*from) <= at)
			*from = (*from)->next;

		struct iovec part = { (*from)->bytes + (at - (*from)->offset),
				      MIN(end, block_end(*from)) - at };
		buf_add(iovecs, &part, sizeof(part));
		at += (off_t)part.iov_len;
	}
}
