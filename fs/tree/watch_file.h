/* The file `watch`. Each open takes one write, of an absolute path in the sandbox, and then gives a
 * line of JSON for each change at or below that path.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/files/sandbox.h>
#include <e2bfs/item/mount.h>

struct watch_file;

/* Borrows both. */
struct watch_file *watch_file_new(struct mount *mount, struct sandbox *sandbox);
/* It must not be in use. */
void watch_file_free(struct watch_file *file);
bool watch_file_in_use(struct watch_file *file);

/* Borrowed: hold it to keep it. */
struct item watch_file_item(struct watch_file *file);
