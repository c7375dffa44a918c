/* Decodes JSON objects, one after another, as their bytes arrive. No value is ever held whole,
 * which json-c cannot offer: a member's value is passed on in pieces. Threads: a decoder belongs to
 * one thread at a time. */
#pragma once

#include <stdint.h>

#include <e2bfs/base/buf.h>
#include <e2bfs/base/call.h>

#define JSON_KEY_LIMIT 255

struct json_member {
	const char *key; /* Cut at the limit. */
	bool inner;      /* It is a member of the object that `open_key` names. */
	/* The pieces of a string are its decoded UTF-8, and those of anything else its JSON. */
	bool is_string;
};

/* A negative errno from any of these ends the decoding. */
struct json_lines_events {
	int (*begin_member)(void *context, const struct json_member *member);
	int (*piece)(void *context, const char *bytes, size_t length);
	int (*end_member)(void *context);
	int (*end_object)(void *context);
};

/* Fill in the first three, and leave the rest zero. */
struct json_lines {
	const struct json_lines_events *events;
	void *context;
	const char *open_key; /* Optional. If it has an object, that one's members are given. */

	/* Private. */
	int state;
	bool inner, in_key, in_raw_string, raw_escape;
	uint64_t depth;
	unsigned digits;
	uint32_t code, high_surrogate;
	struct buf key, value;
};

void json_lines_free(struct json_lines *decoder);

/* Memory is bounded by the longest `length`. -EPROTO for what is not JSON. */
int json_lines_decode(struct call *call, struct json_lines *decoder, const char *bytes,
		      size_t length);
