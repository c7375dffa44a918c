/* What one look at a sandbox tells: who we are there, and what its tools can do.
 * Threads: read-only once probed. */
#pragma once

#include <e2bfs/e2b/envd.h>

struct guest {
	char *user;
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	size_t group_count;
	char *home; /* Absolute, with no "..". */

	/* GNU coreutils and findutils. Otherwise expect no more than busybox. */
	bool gnu_tools;

	/* This user's private directory, with the format's version in its name. It is shared by
	 * mounts, and is missing if the disk was full or has been cleaned: see make_spool in
	 * guest/common.sh. */
	char *spool;
	/* Where a mount keeps its few bytes of locks: the spool, unless the disk was full. */
	char *control;
};

/* On success the caller frees *guest with guest_free(). */
int guest_probe(struct call *call, struct envd *envd, struct guest *guest);
void guest_free(struct guest *guest);

bool guest_in_group(const struct guest *guest, gid_t gid);
