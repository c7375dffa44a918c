/* A note says where a hidden file is, for whoever must find it after its guest has died. It is a
 * file in the mount's records, named "note" and the hidden name, and it holds the path.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/wire/files.h>

struct hidden_name {
	char text[sizeof(HIDDEN_PREFIX) + MOUNT_ID_LENGTH + sizeof("-ffffffffffffffff")];
};

/* No stage has this number. It names the file that a publication fills, of which there is one at a
 * time. */
#define SCRATCH_NUMBER 0

struct hidden_name hidden_name_of(const char *mount_id, uint64_t number);
bool is_hidden_name_of(const char *mount_id, const char *name, uint64_t *number);

/* It may not fit, and then there is none. */
void note_write(const char *records, const char *name, int directory);
/* An O_PATH descriptor of the directory, for the caller to close, or a negative errno. */
int note_open_directory(const char *records, const char *name);
void note_remove(const char *records, const char *name);

/* Removes the files that a mount's notes lead to. */
void notes_sweep(const char *records, const char *mount_id);
