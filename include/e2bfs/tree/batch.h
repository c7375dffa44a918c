/* The file `batch`. While a process holds it open, that process and its descendants have writeback.
 * `batch.raw_links` gives them the true targets of symbolic links too.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/item/mount.h>

/* Borrows the mount. */
struct batches *batches_new(struct mount *mount);
/* Accepts NULL. The file must be closed. */
void batches_free(struct batches *batches);

struct item batches_file(struct batches *batches, bool raw_links);

/* The process whose batch the thread is in, or 0. Costs nothing while no batch is open. */
pid_t batches_leader_of(struct batches *batches, pid_t thread);
bool batches_want_raw_links(struct batches *batches, const struct call *call);
