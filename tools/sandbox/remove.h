#pragma once

/* Like rm -rf, relative to the directory `parent`: it follows no link, opens up directories that
 * their owner has closed, and succeeds if nothing is there. Returns 0 or the first -errno. */
int remove_tree(int parent, const char *name);
