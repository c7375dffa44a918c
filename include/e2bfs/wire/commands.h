/* What is said about commands, which run detached in the sandbox and write to its spool, where any
 * mount finds them. docs/jobs.md has the spool's format. A run's ID is never used again, so its
 * logs only ever grow.
 *
 * Threads: these are plain values. */
#pragma once

#include <inttypes.h>

#include <e2bfs/wire/codec.h>

#define ID_FORMAT "%016" PRIx64
#define RUN_FORMAT "%s/runs/" ID_FORMAT /* Takes the spool and the ID. */

enum command_log_name {
	COMMAND_STDOUT,
	COMMAND_STDERR,
	COMMAND_LOGS,
};

const char *command_log_file(enum command_log_name log);

/* So much of a terminal's output can be counted on. What is twice as old gives back its room. */
#define TERMINAL_HISTORY (16UL << 20)

/* Both are 0 for no terminal. */
struct terminal_size {
	uint16_t columns, rows;
};

/* "COLUMNS ROWS", with any white space. */
bool terminal_size_parse(const char *text, struct terminal_size *out);

enum command_phase {
	COMMAND_RUNNING,
	COMMAND_ENDED,
	COMMAND_LOST,    /* Its supervisor has gone, and left no record. */
	COMMAND_DELETED, /* Its files have. */
};

/* Any other problem is the reason for which a log could not be written. */
#define PROBLEM_CWD "cwd"
#define PROBLEM_PROFILE "profile"

struct command_state {
	uint64_t run;
	enum command_phase phase;
	int exit_code;
	char problem[201];
	pid_t session;
	bool lingers; /* The logs may still grow, whatever the phase. */
	struct terminal_size terminal;
	uint64_t sizes[COMMAND_LOGS];
};

/* A state, and the last bytes of each log up to its size. */
struct command_report {
	struct command_state state;
	struct wire_bytes tails[COMMAND_LOGS];
};

void wire_command_report(struct wire *wire, struct command_report *report);

/* A start takes one of the mount's slots until it is answered. The slot remembers the number of the
 * last start that it let through, which may be all that is left of a command. */
#define START_SLOTS 8

/* REQUEST_COMMAND_START. The body has fields that each end in a NUL: those of the spool's `inputs`,
 * and then each KEY=VALUE, which reach no file. The reply is a report. */
struct command_start {
	const char *name;
	uint64_t run;
	uint64_t input; /* 0 for none. */
	struct terminal_size terminal;
	unsigned slot;
	uint64_t number;
};

void wire_command_start(struct wire *wire, struct command_start *start);

/* REQUEST_COMMAND_FOLLOW has a number, and then these. It ends when all its runs have, or when one
 * with a higher number has come. Each piece of news is a flag, for "it is time for the next", and
 * then reports. */
struct command_interest {
	uint64_t run;
	bool expected; /* Its start may be yet to come. */
	uint64_t offsets[COMMAND_LOGS];
};

void wire_command_interest(struct wire *wire, struct command_interest *interest);

/* REQUEST_COMMAND_LIST has a name, which may be empty. The reply's body has these. Its head is a
 * flag: they are all that there are. Else there are many, and only that name was looked for. */
struct command_entry {
	const char *name;
	struct command_state state;
};

void wire_command_entry(struct wire *wire, struct command_entry *entry);

/* REQUEST_COMMAND_REMOVE: the run that has the name, and a run that may never have got it. EBUSY if
 * the first is running. */
struct command_removal {
	const char *name;
	uint64_t run;
};

void wire_command_removal(struct wire *wire, struct command_removal *removal);

/* REQUEST_COMMAND_SIGNAL: for all of the command's processes, once for each receipt. After its end,
 * ESRCH unless it lingers. */
struct command_signal {
	uint64_t run, receipt;
	int number;
};

void wire_command_signal(struct wire *wire, struct command_signal *signal);

/* REQUEST_COMMAND_INPUT: the body is a part of an input, which may begin before its command does.
 * The reply waits while the run is far behind. REQUEST_COMMAND_DISCARD has only an input's ID. */
struct command_input {
	uint64_t input, offset;
	uint64_t run; /* Once it has started. */
	bool last;
};

void wire_command_input(struct wire *wire, struct command_input *input);

#define LONGEST_LOG_READ (2UL << 20)

/* REQUEST_COMMAND_READ: a part of a log, which can come packed, as a GET of it cannot. The reply's
 * head is the log's size afterwards, and its body has the bytes. */
struct command_read {
	uint64_t run;
	enum command_log_name log;
	uint64_t offset;
	size_t length;
};

void wire_command_read(struct wire *wire, struct command_read *read);

#define MOST_KEYS (16UL << 10)

/* REQUEST_COMMAND_KEYS: all that one typist has typed since the offset, so requests may overtake
 * each other. The reply is the offset up to which the terminal has them. EPIPE after the end. */
struct command_keys {
	uint64_t run, typist, offset;
	struct wire_bytes bytes;
};

void wire_command_keys(struct wire *wire, struct command_keys *keys);

/* REQUEST_COMMAND_RESIZE. */
struct command_resize {
	uint64_t run;
	struct terminal_size size;
};

void wire_command_resize(struct wire *wire, struct command_resize *resize);
