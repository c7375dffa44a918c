/* The files that are open in the mount, held by O_PATH descriptors. Descriptors are borrowed, and
 * a result is the caller's to close, or -ESTALE.
 * Threads: call from any thread. Its lock is taken last. */
#pragma once

#include <e2bfs/wire/files.h>

struct pin_table;

struct pin_table *pin_table_new(void);
void pin_table_free(struct pin_table *pins);
bool pin_table_holds_any(struct pin_table *pins);

int pin_table_open(struct pin_table *pins, uint64_t number);
int pin_table_open_id(struct pin_table *pins, const struct file_id *id);

/* Does nothing if the pin has been undone. -EEXIST if it holds a file already. */
int pin_table_add(struct pin_table *pins, uint64_t number, int fd, const struct file_id *id);
/* Whatever held the old file holds the one that has taken its place. */
void pin_table_move(struct pin_table *pins, const struct file_id *old, int fd,
		    const struct file_id *id);
/* Lets go of the file. Unless that is for good, the number may be given another. */
void pin_table_remove(struct pin_table *pins, uint64_t number, bool for_good);
