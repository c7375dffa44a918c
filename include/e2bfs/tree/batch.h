/* The file `batch`. While a process holds it open, that process and its descendants have writeback.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/item/mount.h>

/* Borrows the mount. */
struct batches *batches_new(struct mount *mount);
/* Accepts NULL. The file must be closed. */
void batches_free(struct batches *batches);

struct item batches_file(struct batches *batches);

/* The process whose batch the thread is in, or 0. Costs nothing while no batch is open. */
pid_t batches_leader_of(struct batches *batches, pid_t thread);
