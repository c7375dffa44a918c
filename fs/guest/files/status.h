/* What the guest says of a file. An empty name stands for the descriptor itself, which may be
 * O_PATH, and no symbolic link is followed.
 * Threads: call from any thread. */
#pragma once

#include <limits.h>

#include <e2bfs/wire/files.h>

/* A sighting with room for its target. It must not be copied. */
struct sight {
	struct sighting sighting;
	char target[PATH_MAX];
};

uint64_t stamp_now(void);

/* All but the rights and ANY_XATTRS, which cost more. */
int status_at(int fd, const char *name, struct file_status *status);
/* On failure the stamp is 0. */
int sight_at(int fd, const char *name, struct sight *sight);
/* Quicker, for each entry of a local directory, given its present_path(). Of a server that is
 * mounted there, and may hang, it says only what the kernel remembers. With NULL it is sight_at().
 */
int sight_in_passing(int fd, const char *path, const char *name, struct sight *sight);

bool has_id(int fd, const char *name, const struct file_id *id);

int compare_times(struct timespec a, struct timespec b);
