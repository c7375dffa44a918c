/* A sandbox's ports/. It lists nothing, but each open of ports/N is a TCP connection to that port
 * on the sandbox's loopback, and ftruncate() ends what is sent on it.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/files/sandbox.h>
#include <e2bfs/item/mount.h>

struct ports;

/* Borrows both, and sends nothing. */
struct ports *ports_new(struct mount *mount, struct sandbox *sandbox);
/* All its items must have been dropped. */
void ports_free(struct ports *ports);

/* Borrowed: hold it to keep it. */
struct item ports_root(struct ports *ports);
/* Whether somebody holds one of its items. */
bool ports_in_use(struct ports *ports);
