/* Append-only logs of any size. Appending, and finding an offset, take constant time.
 *
 * A mount's logs share one store: a nameless local file of bounded size, cut into equal chunks.
 * The kernel's page cache keeps the recent ones in memory, so a log needs no buffer of its own.
 * When the store is full, it drops the least recently used chunk of a log that has a source.
 *
 * Threads: any may read, and one at a time may append to a log. The store's lock is taken last,
 * and is never held across a read, a write or a fetch. */
#pragma once

#include <stdint.h>

#include <e2bfs/base/call.h>

#define LOG_CHUNK_SIZE (64UL * 1024)

struct log_store;
struct chunk_log;

/* Makes no file until it is used. */
struct log_store *log_store_new(uint64_t limit);
/* Accepts NULL. Its logs must have been freed. */
void log_store_free(struct log_store *store);

struct log_sink {
	int (*take)(void *context, const char *bytes, size_t length);
	void *context;
};

/* Where a log's bytes can be had again. fetch() gives the sink that range, in order. */
struct log_source {
	int (*fetch)(struct call *call, void *context, uint64_t offset, uint64_t length,
		     const struct log_sink *sink);
	void *context;
};

struct chunk_log *chunk_log_new(struct log_store *store);
/* Accepts NULL. Nobody may be using it. */
void chunk_log_free(struct chunk_log *log);
/* Only while the log is empty. */
void chunk_log_set_source(struct chunk_log *log, struct log_source source);

uint64_t chunk_log_size(const struct chunk_log *log);

/* Never fails for a log with a source. Any other keeps what fits, and gives -ENOSPC. */
int chunk_log_append(struct call *call, struct chunk_log *log, const void *bytes, size_t length);
/* Grows a log that has a source to that size, leaving the bytes there until they are read. */
void chunk_log_extend(struct chunk_log *log, uint64_t size);

/* Short only at the end of the log. */
ssize_t chunk_log_read(struct call *call, struct chunk_log *log, char *buffer, size_t size,
		       uint64_t offset);
