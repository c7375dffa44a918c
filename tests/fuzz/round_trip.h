/* A message that a reader accepts is written and read again as the same message. */
#pragma once

#include <string.h>

#include <e2bfs/wire/codec.h>

#include "fuzz.h"

#define ROUND_TRIP(type, describe, data, size)                                                     \
	do {                                                                                       \
		struct wire reader = wire_reader(data, size);                                      \
		__typeof__(type) first = { 0 }, second = { 0 };                                    \
		AUTO_BUF once = { 0 };                                                             \
		AUTO_BUF twice = { 0 };                                                            \
                                                                                                   \
		describe(&reader, &first);                                                         \
		expect(reader.at <= reader.end);                                                   \
		if (reader.broken)                                                                 \
			break;                                                                     \
		describe(WIRE_WRITER(&once), &first);                                              \
		reader = wire_reader(once.data, once.length);                                      \
		describe(&reader, &second);                                                        \
		expect(wire_is_done(&reader));                                                     \
		describe(WIRE_WRITER(&twice), &second);                                            \
		expect(once.length == twice.length &&                                              \
		       !memcmp(once.data, twice.data, once.length));                               \
	} while (0)
