/* The e2bfs mounts of this machine, from the kernel's table: a look at a mount itself could hang.
 * Threads: call from any thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Visits each, oldest first. The path is borrowed. */
void each_e2bfs_mount(void (*visit)(void *context, const char *path, uid_t owner), void *context);

/* The path must be absolute, with no links. */
bool is_e2bfs_mount(const char *path);

/* realpath(), which also works on the mount point of a program that has died. The caller owns the
 * result. NULL, with errno set, if there is no such path. */
char *resolve_mount_point(const char *path);

/* Whether path is the directory or lies below it. Both must be absolute, with no links. */
bool path_is_within(const char *path, const char *directory);

/* The path from "/", without ".", ".." or needless slashes, and with no look at any file. The
 * caller owns it. */
char *lexical_path(const char *path);
