/* The inode numbers that the mount shows.
 *
 * A number is a hash of the guest's device and inode, so hard links agree and a remount changes
 * nothing. But a new file needs its number before the sandbox has it, and new content gives a file
 * a new inode there. Those exceptions are kept in a small table in the user's cache directory.
 * Losing it is harmless: git, for one, then reads the files once more.
 *
 * Threads: under the engine's lock. Other mounts write the table too; a torn entry is ignored. */
#pragma once

#include <e2bfs/wire/files.h>

struct inode_numbers;

/* `sandbox_id` may be NULL. */
struct inode_numbers *inode_numbers_new(const char *sandbox_id);
void inode_numbers_free(struct inode_numbers *numbers);

uint64_t inode_numbers_invent(void);

/* Also puts back the ctime that was assigned with the number, if the file is untouched since. */
uint64_t inode_numbers_find(struct inode_numbers *numbers, struct file_status *status);

void inode_numbers_assign(struct inode_numbers *numbers, const struct file_status *status,
			  uint64_t number, struct timespec shown_ctime);

/* The inode's number has gone to another, so a file that reuses the inode needs a new one. */
void inode_numbers_retire(struct inode_numbers *numbers, const struct file_id *id);
