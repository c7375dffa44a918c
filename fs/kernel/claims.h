/* Who on this machine has locked what.
 *
 * A mount that takes over locks gets those of all its files, so they are judged here as the kernel
 * would. A handle that has lock() must then grant them too, which makes them hold elsewhere.
 *
 * Threads: call from any thread. No lock is held across a call into the tree. */
#pragma once

#include "layer.h"

struct claims *claims_new(void);
void claims_free(struct claims *claims);

/* Who asks, and through which open file. */
struct claimant {
	struct claims *claims;
	struct call *call;
	struct handle *handle;
	fuse_ino_t inode;
	uint64_t owner;
	bool is_flock;
	pid_t process; /* For those who test. */
};

/* Replaces the range with what is in the way, which may have STRENGTH_NONE. The process is 0 if it
 * is not one of this mount's. */
int claims_test(const struct claimant *who, struct lock_range *range, pid_t *process);
/* Locks, or with STRENGTH_NONE unlocks. Returns 1 if the owner has gained anything. */
int claims_set(const struct claimant *who, struct lock_range range, bool waits);
/* Whether the owner has any lock of that family on the inode. */
bool claims_exist(const struct claimant *who);

/* For every close, which ends the owner's fcntl locks on the inode. */
int claims_close(const struct claimant *who);
/* Ends those that belong to the open file, whoever owns them. It never waits. */
void claims_release(const struct claimant *who);
