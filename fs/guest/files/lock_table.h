/* The locks that the mount holds (wire/locks.h), each holder's on a descriptor of its own.
 * Threads: call from any thread. Its mutex is not held while a lock is waited for. */
#pragma once

#include <e2bfs/wire/locks.h>

#include "../errand.h"
#include "holdings.h"

struct lock_table *lock_table_new(void);
void lock_table_free(struct lock_table *table);

int serve_lock(const struct holdings *holdings, struct errand *errand);
int serve_lock_era(struct lock_table *table, struct errand *errand);

void lock_table_unlock(struct lock_table *table, const struct unlock *unlock);
/* -ENOLCK if that era has ended. 0 stands for any. */
int lock_table_check_era(struct call *call, struct lock_table *table, uint64_t era);

/* Ends the era once the lease has run out. Returns whether there are locks. */
bool lock_table_tick(struct lock_table *table, double silence);
