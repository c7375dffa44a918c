/* The commands that clients have started.
 *
 * Each has a thread that reads its output and hands it to the subscribers of the moment. As in
 * envd, nothing is stored: output with no subscriber is lost, and a subscriber that does not read
 * stalls the command and all the others.
 *
 * A subscription is a socket that yields one struct event per packet. Close it to leave.
 *
 * Threads: call from any thread. */
#pragma once

#include "http.h"
#include "spawn.h"

enum event_kind {
	EVENT_NOT_STARTED, /* number is an errno. */
	EVENT_START,       /* number is the process's ID. */
	EVENT_STDOUT,
	EVENT_STDERR,
	EVENT_OUTPUT_CLOSED,
	EVENT_END, /* number is a wait status. */
};

struct event {
	enum event_kind kind;
	int number;
	char bytes[32768]; /* Output. The packet's size says how much. */
};

#define EVENT_HEADER_SIZE offsetof(struct event, bytes)

struct process_plan {
	struct program program;
	json_object *config; /* For listings. */
	char *tag;           /* May be NULL. */
	bool has_stdin;
	double deadline; /* When it is killed. Monotonic, or INFINITY. */
};

/* By tag if there is one, else by ID. */
struct selector {
	int64_t id;
	const char *tag;
};

struct process;

void process_plan_free(struct process_plan *plan);

/* Empties the plan. These two return a subscription, or a negative errno. */
int process_start(const struct server *server, struct process_plan *plan);
/* Also finds a process that ended a short while ago. -ESRCH if there is none. */
int process_subscribe(struct selector selector);

/* A new reference to a process that has not ended, or NULL. */
struct process *process_find(struct selector selector);
void process_unref(struct process *process);
DEFINE_CLEANUP(struct process, process_unref)

/* Waits while the pipe is full. -EBADF if it has no input, or no longer. */
int process_write(struct process *process, const void *bytes, size_t length);
void process_close_stdin(struct process *process);
void process_signal(struct process *process, int number);

/* Appends the processes that have not ended, as List shows them. */
void process_list(json_object *array);
