#include <e2bfs/jobs/chunk_log.h>

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/table.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define LONGEST_FETCH (16UL << 20)

/* A place in the store's file, and the part of a log that it holds. */
struct chunk {
	off_t place;
	struct chunk_log *log;
	uint64_t index;
	size_t start, end; /* The bytes that are there. */
	unsigned users;    /* Reading or writing them just now. */

	struct table_slot slot;
	struct list in_log;
	struct list in_store; /* Among the spare or the droppable, or neither. */
};

struct log_store {
	uint64_t limit;

	pthread_mutex_t lock;
	int fd;
	uint64_t length;
	struct table chunks;
	struct list spare;
	struct list droppable; /* Least recently used first. */
};

struct chunk_log {
	struct log_store *store;
	struct log_source source;
	_Atomic uint64_t size;
	struct list chunks; /* Guarded by the store's lock. */
	/* The last fetch, by which a sequential reader is known. */
	_Atomic uint64_t fetch_end, fetch_length;
};

struct log_store *log_store_new(uint64_t limit)
{
	struct log_store *store = NEW(struct log_store);

	store->limit = limit;
	store->fd = -1;
	pthread_mutex_init(&store->lock, NULL);
	list_init(&store->spare);
	list_init(&store->droppable);
	return store;
}

/* Gives the disk back, once no log has a chunk. */
static void close_file(struct log_store *store)
{
	LIST_EACH(chunk, &store->spare, struct chunk, in_store)
		free(chunk);
	list_init(&store->spare);
	closep(&store->fd);
	store->fd = -1;
	store->length = 0;
}

void log_store_free(struct log_store *store)
{
	if (!store)
		return;

	close_file(store);
	table_free(&store->chunks);
	free(store);
}

static int open_nameless(const char *directory)
{
	AUTO_FREE char *path = xasprintf("%s/e2bfs-logs-XXXXXX", directory);
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd < 0)
		return -errno;
	unlink(path);
	return fd;
}

static int open_file(struct call *call, struct log_store *store)
{
	AUTO_FREE char *directory = NULL;
	int fd = cache_directory(call, "logs", &directory) ?: open_nameless(directory);

	/* A service's account often has no home. */
	if (fd < 0)
		fd = open_nameless("/var/tmp");
	if (fd < 0)
		return fail(call, fd, "cannot make a local file for logs (%s): set XDG_CACHE_HOME",
			    strerror(-fd));
	store->fd = fd;
	return 0;
}

static uint64_t chunk_hash(const struct chunk_log *log, uint64_t index)
{
	return hash_u64(index, (uintptr_t)log);
}

static struct chunk *find_chunk(struct chunk_log *log, uint64_t index)
{
	TABLE_EACH(chunk, &log->store->chunks, chunk_hash(log, index), struct chunk, slot)
		if (chunk->log == log && chunk->index == index)
			return chunk;
	return NULL;
}

static void make_spare(struct log_store *store, struct chunk *chunk)
{
	table_remove(&store->chunks, &chunk->slot);
	list_remove(&chunk->in_log);
	list_remove(&chunk->in_store);
	list_append(&store->spare, &chunk->in_store);
}

static int provide_spare(struct call *call, struct log_store *store)
{
	if (!list_empty(&store->spare))
		return 0;

	if (store->length + LOG_CHUNK_SIZE <= store->limit) {
		int r = 0;
		if (store->fd < 0)
			r = open_file(call, store);
		if (r < 0)
			return r;

		struct chunk *chunk = NEW(struct chunk);
		chunk->place = (off_t)store->length;
		store->length += LOG_CHUNK_SIZE;
		list_append(&store->spare, &chunk->in_store);
		return 0;
	}

	struct chunk *oldest = LIST_FRONT(&store->droppable, struct chunk, in_store);
	if (!oldest)
		return fail(call, -ENOSPC,
			    "the output passes the %" PRIu64 " KiB that are kept on this machine: "
			    "remove old jobs, or raise -o log_cache",
			    store->limit >> 10);
	make_spare(store, oldest);
	return 0;
}

static struct chunk *use_chunk(struct chunk *chunk)
{
	chunk->users++;
	list_remove(&chunk->in_store);
	return chunk;
}

static void leave_chunk(struct chunk *chunk)
{
	if (--chunk->users == 0 && chunk->log->source.fetch)
		list_append(&chunk->log->store->droppable, &chunk->in_store);
}

static int use_for_writing(struct call *call, struct chunk_log *log, uint64_t index,
			   struct chunk **out)
{
	struct log_store *store = log->store;

	LOCKED(&store->lock);
	struct chunk *chunk = find_chunk(log, index);
	if (!chunk) {
		int r = provide_spare(call, store);
		if (r < 0)
			return r;

		chunk = LIST_FRONT(&store->spare, struct chunk, in_store);
		chunk->log = log;
		chunk->index = index;
		chunk->start = chunk->end = 0;
		table_insert(&store->chunks, &chunk->slot, chunk_hash(log, index));
		list_append(&log->chunks, &chunk->in_log);
	}
	*out = use_chunk(chunk);
	return 0;
}

/* A chunk remembers one run of bytes. Those of a log never change, so writers may overlap. */
static int write_chunk(struct call *call, struct chunk *chunk, size_t start, const char *bytes,
		       size_t length)
{
	struct log_store *store = chunk->log->store;
	int r = pwrite_all(store->fd, bytes, length, chunk->place + (off_t)start);
	size_t end = start + length;

	LOCKED(&store->lock);
	if (r == 0) {
		bool touches = start <= chunk->end && end >= chunk->start;
		chunk->start = touches ? MIN(start, chunk->start) : start;
		chunk->end = touches ? MAX(end, chunk->end) : end;
	}
	leave_chunk(chunk);
	return r < 0 ? fail(call, r, "cannot keep the output on this machine: %s", strerror(-r))
		     : 0;
}

/* Advances *offset past what it has kept. */
static int keep(struct call *call, struct chunk_log *log, uint64_t *offset, const char *bytes,
		size_t length)
{
	while (length) {
		size_t start = *offset % LOG_CHUNK_SIZE,
		       count = MIN(length, LOG_CHUNK_SIZE - start);
		struct chunk *chunk = NULL;

		int r = use_for_writing(call, log, *offset / LOG_CHUNK_SIZE, &chunk);
		if (r == 0)
			r = write_chunk(call, chunk, start, bytes, count);
		if (r < 0)
			return r;
		*offset += count;
		bytes += count;
		length -= count;
	}
	return 0;
}

/* For a log with a source, where nothing is lost if they cannot be kept. */
static void try_to_keep(struct chunk_log *log, uint64_t offset, const char *bytes, size_t length)
{
	struct call ignored = { 0 };

	keep(&ignored, log, &offset, bytes, length);
}

struct chunk_log *chunk_log_new(struct log_store *store)
{
	struct chunk_log *log = NEW(struct chunk_log);

	log->store = store;
	list_init(&log->chunks);
	return log;
}

void chunk_log_free(struct chunk_log *log)
{
	if (!log)
		return;

	struct log_store *store = log->store;
	LOCKED(&store->lock);
	LIST_EACH(chunk, &log->chunks, struct chunk, in_log)
		make_spare(store, chunk);
	if (store->chunks.count == 0)
		close_file(store);
	free(log);
}

void chunk_log_set_source(struct chunk_log *log, struct log_source source)
{
	log->source = source;
}

uint64_t chunk_log_size(const struct chunk_log *log)
{
	return log->size;
}

int chunk_log_append(struct call *call, struct chunk_log *log, const void *bytes, size_t length)
{
	uint64_t size = log->size;
	int r = 0;

	if (log->source.fetch) {
		try_to_keep(log, size, bytes, length);
		size += length;
	} else {
		r = keep(call, log, &size, bytes, length);
	}
	log->size = size;
	return r;
}

void chunk_log_extend(struct chunk_log *log, uint64_t size)
{
	if (size > log->size)
		log->size = size;
}

/* Reads from one chunk. 0 if the byte at that offset is not kept. */
static ssize_t read_kept(struct call *call, struct chunk_log *log, char *buffer, size_t size,
			 uint64_t offset)
{
	struct log_store *store = log->store;
	size_t start = offset % LOG_CHUNK_SIZE;
	ssize_t length;

	LOCKED(&store->lock);
	struct chunk *chunk = find_chunk(log, offset / LOG_CHUNK_SIZE);
	if (!chunk || start < chunk->start || start >= chunk->end)
		return 0;

	size = MIN(size, chunk->end - start);
	use_chunk(chunk);
	{
		UNLOCKED(&store->lock);
		length = pread_all(store->fd, buffer, size, chunk->place + (off_t)start);
	}
	leave_chunk(chunk);
	return length > 0 ? length : fail(call, -EIO, "cannot read the local copy of a log");
}

/* The reader gets its bytes as they pass, so it does not matter whether the store has room. */
struct fetch {
	struct chunk_log *log;
	uint64_t position;
	char *buffer;
	uint64_t wanted_start, wanted_end;
};

static int take_fetched(void *context, const char *bytes, size_t length)
{
	struct fetch *fetch = context;
	uint64_t start = MAX(fetch->position, fetch->wanted_start);
	uint64_t end = MIN(fetch->position + length, fetch->wanted_end);

	if (start < end)
		memcpy(fetch->buffer + (start - fetch->wanted_start),
		       bytes + (start - fetch->position), end - start);
	try_to_keep(fetch->log, fetch->position, bytes, length);
	fetch->position += length;
	return 0;
}

static uint64_t read_ahead(const struct chunk_log *log, uint64_t offset)
{
	uint64_t longest = MIN(LONGEST_FETCH, log->store->limit / 4);

	return offset == log->fetch_end ? MIN(log->fetch_length * 4, longest) : 0;
}

static ssize_t read_from_source(struct call *call, struct chunk_log *log, char *buffer, size_t size,
				uint64_t offset)
{
	uint64_t start = offset - offset % LOG_CHUNK_SIZE, log_size = log->size;
	uint64_t end = offset + MAX(size, read_ahead(log, offset));
	struct fetch fetch = { log, start, buffer, offset, offset + size };

	end = MIN(roundup(end, LOG_CHUNK_SIZE), log_size);
	int r = log->source.fetch(call, log->source.context, start, end - start,
				  &(struct log_sink){ take_fetched, &fetch });
	if (r < 0)
		return r;
	if (fetch.position < fetch.wanted_end)
		return fail(call, -ESTALE, "a log has been cut short in the sandbox");

	log->fetch_end = end;
	log->fetch_length = end - start;
	return (ssize_t)size;
}

ssize_t chunk_log_read(struct call *call, struct chunk_log *log, char *buffer, size_t size,
		       uint64_t offset)
{
	uint64_t log_size = log->size;

	size = offset < log_size ? MIN(size, log_size - offset) : 0;
	for (size_t done = 0; done < size;) {
		ssize_t length = read_kept(call, log, buffer + done, size - done, offset + done);
		if (length == 0)
			length = read_from_source(call, log, buffer + done, size - done,
						  offset + done);
		if (length < 0)
			return length;
		done += length;
	}
	return (ssize_t)size;
}
