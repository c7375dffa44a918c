/* Looks for a file that has moved while nothing held it. A result is an O_PATH descriptor for the
 * caller to close, or -ESTALE.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/wire/files.h>

/* Among the entries of one directory. */
int search_in(int directory, const struct file_id *id);
/* A directory, around the path that it had, with a bounded effort. */
int search_near(const char *path, const struct file_id *id);
