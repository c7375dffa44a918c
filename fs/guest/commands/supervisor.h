/* The process that starts one command, writes its logs and records its end. It outlives the mount
 * and the rest of this program, and once the command runs it needs no other process and no room but
 * for the logs.
 * Threads: it has one. */
#pragma once

#include <sys/resource.h>

#include <e2bfs/wire/commands.h>

/* The descriptors that it starts with. */
enum {
	SUPERVISOR_BRIEF,   /* A file: the brief, and then the body of the start. */
	SUPERVISOR_VERDICT, /* A pipe, to which it writes an int: 0, or why there is no run. */
	SUPERVISOR_SLOTS,   /* The file of start slots. It holds the lock on ours until the verdict.
			     */
	SUPERVISOR_DESCRIPTORS,
};

struct brief {
	const char *spool;
	rlim_t open_files;
	struct command_start start;
};

void wire_brief(struct wire *wire, struct brief *brief);

/* The main functions of ROLE_SUPERVISE and ROLE_DISCARD. */
int supervise(void);
int discard_input(void);
