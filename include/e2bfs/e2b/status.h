/* The status of files in the sandbox: true lstat data, which envd's own calls cannot give.
 * Threads: a reader belongs to one thread. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include <e2bfs/base/buf.h>
#include <e2bfs/base/call.h>

/* Fewer bytes than struct stat, since one is kept for each cached name. */
struct file_status {
	uint64_t device, inode;
	off_t size;
	blkcnt_t blocks;
	struct timespec atime, mtime, ctime;
	mode_t mode;
	uint32_t links;
	uid_t uid;
	gid_t gid;
};

struct status_record {
	unsigned depth; /* Below the path that was asked about, which itself has no name. */
	struct file_status status;
	bool closed; /* A directory that the user may not list. */
	char name[256];
	const char *target; /* Of a link, if the guest's tools tell. Borrowed from the reply. */
};

/* Reads the output of guest/stat.sh, which it borrows. */
struct status_reader {
	const char *at, *end;
};

/* Starts a script that may call guest/stat.sh. */
void status_script_begin(struct buf *script, bool gnu_tools);

/* 1 for a record, 0 at the end, and -EPROTO for anything that no file could have. */
int status_read(struct call *call, struct status_reader *reader, struct status_record *record);
