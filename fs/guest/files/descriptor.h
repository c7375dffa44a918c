/* Files by their O_PATH descriptors, which hold a file without opening it: they cause no ETXTBSY,
 * spoil no lease, and wake no FIFO or device. A result is the caller's to close, or a negative
 * errno.
 * Threads: call from any thread. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <sys/types.h>

#include <e2bfs/base/alloc.h>
#include <e2bfs/base/localfs.h>

#define TAKE_FD(fd)                                                                                \
	({                                                                                         \
		int taken_ = (fd);                                                                 \
		(fd) = -1;                                                                         \
		taken_;                                                                            \
	})

/* The result of a system call, or its negative errno. */
int or_errno(long result);

/* A path that leads to the descriptor's file, for the calls that take nothing else. */
struct fd_path {
	char text[32];
};

struct fd_path fd_path(int fd);
/* Where the file is now, for the caller to free; NULL if that is too long to say. */
char *present_path(int fd);

int duplicate(int fd);
/* An empty name stands for the descriptor itself. No symbolic link is followed. */
int open_path(int fd, const char *name);
/* Walks a path of any length from a directory, or from the root if it is absolute. */
int open_directory_path(int from, const char *path);

/* Opens a regular file or a directory in earnest, and spares its atime if that is allowed. */
int reopen(int fd, int flags);
/* The same, whatever the mode of a file of ours has become, as for a file that is open already. */
int reopen_anyway(int fd, int flags);

/* NULL, with errno set, on failure. */
DIR *open_entries(int directory);
/* Skips "." and "..". At the end it is NULL, and errno is 0 unless something failed. */
const struct dirent *next_entry(DIR *entries);

/* renameat2(), also where the filesystem lacks RENAME_NOREPLACE. */
int rename_at(int from, const char *old_name, int to, const char *new_name, unsigned flags);
