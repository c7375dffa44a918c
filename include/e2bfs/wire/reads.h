/* Requests for the content of files.
 * Threads: these are plain values. Texts are borrowed. */
#pragma once

#include <e2bfs/wire/files.h>

/* REQUEST_READ. The arguments are items. The reply's head has a result for each, and its body has
 * their bytes, one after the other. */

#define MOST_READ_ITEMS 1024
#define LONGEST_READ (16UL << 20) /* In all. */

struct read_item {
	struct file_ref file;
	enum binding binding;
	/* A length of 0 asks for the status alone, and needs no right to read. A file with
	 * TRAIT_UNSIZED is read from its start, until it ends or has filled the length. */
	struct extent extent;
	struct fingerprint known;
};

/* The bytes are those that the file had under this status. If the file changes while it is read,
 * other than by growing, the guest starts again, and after some tries gives ESTALE. */
struct read_result {
	int error; /* If set, nothing else is. */
	struct sighting sighting;
	struct fingerprint fingerprint;
	bool known_holds;
	size_t length; /* Short only at the size in the status. */
};

void wire_read_item(struct wire *wire, struct read_item *item);
void wire_read_result(struct wire *wire, struct read_result *result);

/* REQUEST_SEEK. The reply's head is the offset that lseek(2) gives. */
struct seek {
	struct file_ref file;
	off_t offset;
	bool for_hole; /* Else for data. */
};

void wire_seek(struct wire *wire, struct seek *seek);
