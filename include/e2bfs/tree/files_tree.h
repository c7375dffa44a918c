/* files/: a sandbox's root directory, as items. Owners and symbolic links are translated here.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/files/sandbox.h>
#include <e2bfs/item/mount.h>

struct files_tree;

/* Borrows the mount and the sandbox. `place` is where the tree stands in the mount, such as
 * "files" or "sandboxes/ID/files". */
struct files_tree *files_tree_new(struct mount *mount, struct sandbox *sandbox, const char *place);
/* Accepts NULL. Its items must have been dropped. Free it before the sandbox is closed. */
void files_tree_free(struct files_tree *tree);

/* Borrowed: hold it to keep it. */
struct item files_tree_root(struct files_tree *tree);

/* The disk of the user's home. This is no use of the sandbox: desktops and monitors ask it of
 * every mount, for ever. */
int files_tree_statfs_home(struct call *call, struct files_tree *tree, struct statvfs *out);
