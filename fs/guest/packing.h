/* Deflating what goes to e2bfs, where that saves the percentage which the link asks for.
 * Threads: call from any thread. Only a few pack at once, and the others wait. */
#pragma once

#include <e2bfs/wire/mail.h>

/* Bytes in memory, or else at the start of a file. It is borrowed. */
struct packable {
	const char *bytes;
	int fd;
	uint64_t length;
};

/* Judges by samples. A least_gain of 0 means never. */
bool is_worth_packing(struct packable source, unsigned least_gain);

/* Gives take() a bare deflate stream, bit by bit. A negative errno ends it. */
int pack(struct packable source, int (*take)(void *context, const void *bytes, size_t length),
	 void *context);
