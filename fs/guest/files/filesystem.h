/* What kind of filesystem a file is on.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/wire/files.h>

struct filesystem {
	uint8_t traits; /* That its files have. */
	bool remote;    /* A server stands behind it, which has its own rules and may hang. */
	bool keeps_births;
};

/* That of the file with this ID. It lasts until the thread's next call, and mostly costs nothing.
 */
const struct filesystem *filesystem_of(int fd, const char *name, const struct file_id *id);

bool is_remote(int fd);
/* From the kernel's table, with no question to the filesystem itself. */
bool is_remote_mount(uint64_t mount);
/* For a file's ID, since the kernel numbers its mounts anew when the sandbox is restarted. */
uint64_t lasting_mount_name(uint64_t mount);
