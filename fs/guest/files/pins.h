/* The files that are open in the mount, held by O_PATH descriptors. Descriptors are borrowed, and
 * a result is the caller's to close, or -ESTALE.
 * Threads: call from any thread. Its lock is taken last. */
#pragma once

#include <e2bfs/wire/files.h>

struct pins;

struct pins *pins_new(void);
void pins_free(struct pins *pins);
bool pins_are_held(struct pins *pins);

int pins_open(struct pins *pins, uint64_t number);
int pins_open_id(struct pins *pins, const struct file_id *id);

/* Does nothing if the pin has been undone. -EEXIST if it holds a file already. */
int pins_add(struct pins *pins, uint64_t number, int fd, const struct file_id *id);
/* Whatever held the old file holds the one that has taken its place. */
void pins_move(struct pins *pins, const struct file_id *old, int fd, const struct file_id *id);
/* Lets go of the file. Unless that is for good, the number may be given another. */
void pins_remove(struct pins *pins, uint64_t number, bool for_good);
