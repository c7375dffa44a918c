/* The users and groups that an ACL names.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/files/node.h>

/* If the extended attribute is an ACL, gives one user's and one group's entries to others. */
void acl_translate(const char *name, struct buf *value, struct owner from, struct owner to);
