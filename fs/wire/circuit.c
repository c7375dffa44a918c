#include <e2bfs/wire/circuit.h>

#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/thread.h>

/* So that data in tiny pieces costs no more than its size. */
#define SMALLEST_CHUNK 1024UL
#define LARGEST_CHUNK (32UL << 10)

/* In seconds: how long what was taken is remembered, and when a connection counts as silent. */
#define MEMORY 0.25
#define SILENT_AFTER 1.0

struct chunk {
	struct list link;
	size_t start, end, size;
	char bytes[];
};

void circuit_init(struct circuit *circuit, struct circuit_pool *pool, uint64_t id)
{
	*circuit = (struct circuit){ .id = id, .pool = pool };
	circuit->last_taken = circuit->last_sent = monotonic_now();
	circuit->lately_taken = (double)pool->base; /* A head start. */
	list_init(&circuit->chunks);
}

static size_t window_of(const struct circuit *circuit)
{
	return circuit->queued + circuit->promised;
}

static void settle_with_pool(struct circuit *circuit)
{
	struct circuit_pool *pool = circuit->pool;

	pool->free += circuit->borrowed;
	circuit->borrowed = MAX(window_of(circuit), pool->base) - pool->base;
	pool->free -= circuit->borrowed;
}

static void free_chunk(struct chunk *chunk)
{
	list_remove(&chunk->link);
	free(chunk);
}

void circuit_drop(struct circuit *circuit)
{
	LIST_EACH(chunk, &circuit->chunks, struct chunk, link)
		free_chunk(chunk);
	circuit->queued = circuit->promised = 0;
	settle_with_pool(circuit);
}

/* Credit goes in large steps, since each may cost a request. */
void circuit_invite(struct circuit *circuit)
{
	struct circuit_pool *pool = circuit->pool;
	size_t share = (pool->free + circuit->borrowed) / 4 * 3;
	size_t wanted = pool->base + MIN(2 * (size_t)circuit->lately_taken, share);

	wanted = MIN(wanted, LARGEST_WINDOW);
	if (!circuit->ended && window_of(circuit) <= wanted - wanted / 8) {
		size_t count = wanted - window_of(circuit);
		circuit->promised += count;
		record_add(pool->batch,
			   (struct record){ RECORD_CREDIT, circuit->id, .count = count });
	}
	settle_with_pool(circuit);
}

static void enqueue(struct circuit *circuit, struct wire_bytes data)
{
	for (size_t done = 0; done < data.length;) {
		struct chunk *chunk = LIST_BACK(&circuit->chunks, struct chunk, link);
		size_t left = data.length - done;

		if (!chunk || chunk->end == chunk->size) {
			size_t size = MIN(MAX(left, SMALLEST_CHUNK), LARGEST_CHUNK);
			chunk = xmalloc(sizeof(*chunk) + size);
			*chunk = (struct chunk){ .size = size };
			list_append(&circuit->chunks, &chunk->link);
		}

		size_t length = MIN(left, chunk->size - chunk->end);
		memcpy(chunk->bytes + chunk->end, data.data + done, length);
		chunk->end += length;
		done += length;
	}
	circuit->promised -= data.length;
	circuit->queued += data.length;
}

bool circuit_receive(struct circuit *circuit, const struct record *record)
{
	switch (record->type) {
	case RECORD_DATA:
		if (record->data.length > circuit->promised)
			return false;
		enqueue(circuit, record->data);
		return true;
	case RECORD_CREDIT:
		if (record->count > LARGEST_WINDOW - circuit->credit)
			return false;
		circuit->credit += record->count;
		return true;
	case RECORD_YIELD:
		circuit->promised -= MIN(record->count, circuit->promised);
		settle_with_pool(circuit);
		return true;
	case RECORD_END:
		circuit->ended = true;
		circuit->error = record->error;
		circuit->promised = 0;
		settle_with_pool(circuit);
		return true;
	default:
		return false;
	}
}

struct wire_bytes circuit_peek(const struct circuit *circuit)
{
	const struct chunk *chunk = LIST_FRONT(&circuit->chunks, struct chunk, link);

	if (!chunk)
		return (struct wire_bytes){ "", 0 };
	return (struct wire_bytes){ chunk->bytes + chunk->start, chunk->end - chunk->start };
}

void circuit_take(struct circuit *circuit, size_t length)
{
	struct chunk *chunk = LIST_FRONT(&circuit->chunks, struct chunk, link);
	double now = monotonic_now();

	chunk->start += length;
	if (chunk->start == chunk->end)
		free_chunk(chunk);
	circuit->queued -= length;

	circuit->lately_taken *= MEMORY / (MEMORY + now - circuit->last_taken);
	circuit->lately_taken += (double)length;
	circuit->last_taken = now;
	circuit_invite(circuit);
}

void circuit_send(struct circuit *circuit, const void *bytes, size_t length)
{
	circuit->credit -= length;
	circuit->last_sent = monotonic_now();
	record_add(circuit->pool->batch,
		   (struct record){ RECORD_DATA, circuit->id, .data = { bytes, length } });
}

void circuit_tick(struct circuit *circuit)
{
	size_t kept = circuit->pool->peer_base;

	if (circuit->credit <= kept || monotonic_now() - circuit->last_sent < SILENT_AFTER)
		return;
	record_add(circuit->pool->batch,
		   (struct record){ RECORD_YIELD, circuit->id, .count = circuit->credit - kept });
	circuit->credit = kept;
}
