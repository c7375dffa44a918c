/* Files on this machine.
 * Threads: call from any thread. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include <e2bfs/base/call.h>

DEFINE_CLEANUP(DIR, closedir)
#define AUTO_DIR AUTO(closedirp) DIR

/* These go on after short transfers and signals. Only the end of the file shortens a read. */
int write_all(int fd, const void *bytes, size_t length);
int pwrite_all(int fd, const void *bytes, size_t length, off_t offset);
ssize_t pread_all(int fd, void *bytes, size_t length, off_t offset);

/* Reads the start of a small file, such as one in /proc, as a string. Returns its length. */
ssize_t read_small_file(const char *path, char *text, size_t size);

/* Like mkdir -p. */
int make_directories(const char *path, mode_t mode);

/* Makes $XDG_STATE_HOME/e2bfs/NAME or $XDG_CACHE_HOME/e2bfs/NAME, private to the user, and gives
 * its path, which the caller owns. */
int state_directory(struct call *call, const char *name, char **path);
int cache_directory(struct call *call, const char *name, char **path);
