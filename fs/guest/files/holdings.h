/* All that the guest holds for the mount, and how a file_ref is found among it.
 * Threads: call from any thread. */
#pragma once

#include "pins.h"
#include "stages.h"

struct holdings {
	const struct premises *premises;
	struct directories *directories;
	struct pin_table *pins;
	struct stages *stages;
	struct lock_table *locks;
	struct lookout *lookout;
};

struct found {
	int fd;                    /* O_PATH. */
	struct file_status status; /* As status_at() gives it. */
	bool was_open;             /* Its mode no longer counts. */
};

#define AUTO_FOUND(name) AUTO(found_close) struct found name = { .fd = -1 }
void found_close(struct found *found);
/* For a file that may have lost its last name. Freeing a large one takes long, so that is not
 * waited for unless its room may be needed. */
void found_close_soon(struct found *found);
/* Takes the descriptor, which may be an error, in place of the one that it had. */
int found_take(struct found *found, int fd);

/* As wire/files.h says. The first makes a stage that has no ID yet, and the second does not. */
int find_to_change(const struct holdings *holdings, const struct file_ref *ref,
		   enum binding binding, struct found *found);
int find_to_read(const struct holdings *holdings, const struct file_ref *ref, enum binding binding,
		 struct found *found);

/* Opens it in earnest, if it is a regular file. The caller closes the result. */
int found_open(const struct found *found, int flags);
