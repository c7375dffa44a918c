/* The encoding of all that e2bfs and e2bfs-guest say to each other. Both are always of one build,
 *so it has no versions and no optional fields.
 *
 * One function describes a message for both directions:
 *
 *	void wire_greeting(struct wire *wire, struct greeting *greeting)
 *	{
 *		WIRE_NUMBER(wire, greeting->count, MOST_GREETINGS);
 *		wire_text(wire, &greeting->name, NAME_MAX);
 *	}
 *
 * A writer leaves the message as it is. A reader that meets anything out of bounds is `broken` from
 * then on, and gives zeros and empty texts, so one check at the end is enough.
 *
 * Threads: a wire belongs to one thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include <e2bfs/base/buf.h>

struct wire {
	struct buf *out; /* NULL for a reader. */
	const char *at, *end;
	bool broken;
};

struct wire_bytes {
	const char *data;
	size_t length;
};

/* Appends to the buffer. */
#define WIRE_WRITER(buffer) (&(struct wire){ .out = (buffer) })
/* Borrows the bytes, and lends them on as texts. */
struct wire wire_reader(const void *bytes, size_t length);

/* Whether a reader is sound and has more, and whether it is sound and has no more. */
bool wire_has_more(const struct wire *wire);
bool wire_is_done(const struct wire *wire);
/* Breaks a reader unless the condition holds. */
void wire_require(struct wire *wire, bool condition);

/* Writes the value and yields it, or yields the next, from 0 to `most`. */
uint64_t wire_number(struct wire *wire, uint64_t value, uint64_t most);

/* The same for a field of any integer or enum type. */
#define WIRE_NUMBER(wire, field, most)                                                             \
	do {                                                                                       \
		uint64_t number_ = wire_number(wire, (wire)->out ? (uint64_t)(field) : 0, most);   \
		if (!(wire)->out)                                                                  \
			(field) = (__typeof__(field))number_;                                      \
	} while (0)

void wire_u64(struct wire *wire, uint64_t *value);
void wire_bool(struct wire *wire, bool *value);
/* A positive errno, or 0. Those that have a meaning within e2bfs are read as EIO. */
void wire_errno(struct wire *wire, int *error);
/* UTIME_NOW and UTIME_OMIT are not times. */
void wire_time(struct wire *wire, struct timespec *time);

void wire_bytes(struct wire *wire, struct wire_bytes *bytes, size_t longest);
/* NULL is written as "". */
void wire_text(struct wire *wire, const char **text, size_t longest);
/* Empty, or one name that a directory could have. */
void wire_name(struct wire *wire, const char **name);
/* Empty, or absolute with no "..". */
void wire_path(struct wire *wire, const char **path);

uint64_t wire_hash(const void *bytes, size_t length, uint64_t seed);
