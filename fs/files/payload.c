#include "payload.h"

#include "queue.h"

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

struct cursor {
	const struct block *block;
	size_t skip;
	const struct block *first;
	size_t start;
};

static ssize_t read_blocks(void *context, char *buffer, size_t size, uint64_t offset)
{
	struct cursor *cursor = context;

	if (offset == 0) {
		cursor->block = cursor->first;
		cursor->skip = cursor->start;
	}
	for (size_t done = 0; done < size;) {
		while (cursor->skip >= cursor->block->length) {
			cursor->skip -= cursor->block->length;
			cursor->block = cursor->block->next;
		}
		size_t length = MIN(size - done, cursor->block->length - cursor->skip);
		memcpy(buffer + done, cursor->block->bytes + cursor->skip, length);
		cursor->skip += length;
		done += length;
	}
	return (ssize_t)size;
}

char *piece_name(struct files *files)
{
	return xasprintf("part%llu", ++files->next_name);
}

void add_piece_names(struct buf *names, const char *pieces)
{
	for (const char *at = pieces; at && *at;) {
		size_t length = strcspn(at, " ");
		buf_printf(names, "%.*s%c", (int)length, at, '\0');
		if (at == pieces && at[length])
			buf_printf(names, "%.*s.joined%c", (int)length, at, '\0');
		at += length + (at[length] != '\0');
	}
}

/* This gets no request to itself: where few get through, it could take the turn of each retry. */
static void leave_failed_piece(struct files *files, const char *name)
{
	AUTO_BUF names = { 0 };

	add_piece_names(&names, name);
	LOCKED(&files->lock);
	queue_keep_litter(files, &names);
}

static void remove_pieces(struct files *files, const char *pieces)
{
	AUTO_BUF names = { 0 };

	add_piece_names(&names, pieces);
	LOCKED(&files->lock);
	queue_add_litter(files, &names);
}

int payload_upload_piece(struct retry *retry, struct files *files, const struct payload *payload,
			 size_t start, size_t length, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", files->parts_directory, name);
	struct cursor cursor = { .first = payload->first, .start = start };
	double began = monotonic_now();

	retry->may_have_run = false;
	int r = envd_upload(retry, files->envd, path,
			    &(struct http_request){ .body_length = length,
						    .read = read_blocks,
						    .context = &cursor });
	if (r == 0) {
		pace_succeeded(&files->upload_pace, length, monotonic_now() - began);
		retry_progress(retry);
	} else if (retry->may_have_run) {
		pace_failed(&files->upload_pace, length);
		leave_failed_piece(files, name);
	}
	return r;
}

int payload_upload(struct retry *retry, struct files *files, const struct payload *payload,
		   struct progress *progress, char **pieces)
{
	AUTO_BUF names = { 0 };
	int r = 0;

	for (size_t done = 0; done < payload->length && (r == 0 || retry_again(retry, &r));) {
		AUTO_FREE char *name = piece_name(files);
		size_t fitting = files->upload_pace.size, left = payload->length - done;
		size_t length = left > fitting + fitting / 4 ? fitting : left;

		r = payload_upload_piece(retry, files, payload, done, length, name);
		if (progress) {
			progress->bytes += r == 0 ? length : 0;
			progress->retries += r == -EAGAIN;
		}
		if (r == 0) {
			buf_printf(&names, "%s%s", done ? " " : "", name);
			done += length;
		}
	}
	if (r < 0)
		remove_pieces(files, names.data);
	else
		*pieces = buf_take(&names);
	return r;
}
