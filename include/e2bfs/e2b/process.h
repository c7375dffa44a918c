/* envd's process calls, over Connect with the JSON codec, which every server speaks.
 *
 * envd stores no output, and one subscriber that does not read stalls the process. A process
 * outlives its stream. Pids are the server's names for processes, not always the guest's.
 *
 * Functions that take a retry make one attempt, and return -EAGAIN if another may help.
 * Threads: call from any thread. Callbacks run on the caller's, and a negative errno from one ends
 * the stream with that result. */
#pragma once

#include <e2bfs/base/json.h>
#include <e2bfs/e2b/envd.h>

enum process_output {
	PROCESS_STDOUT,
	PROCESS_STDERR,
};

struct process_stream {
	/* Each is optional. */
	int (*started)(void *context, uint32_t pid);
	int (*output)(void *context, enum process_output which, const char *bytes, size_t length);
	void *context;

	/* Seconds between the server's signs of life while the process is quiet. 0: one. */
	unsigned keepalive;
	/* If positive, envd kills a started process after that many seconds, connected or not, and
	 * the result is -ETIME. Some servers only end the stream. */
	double lifetime;

	/* Results, for 0. After a signal the code is 128+N. */
	int exit_code;
	bool signalled;
};

/* Runs `bash -c script`, with no input, until its end. The script must be UTF-8, under 128 KiB. */
int process_start(struct retry *retry, struct envd *envd, const char *script,
		  struct process_stream *stream);

/* Follows a running process from now on. -ENOENT if there is none. */
int process_connect(struct retry *retry, struct envd *envd, uint32_t pid,
		    struct process_stream *stream);

/* A unary method, such as "List". The caller owns *reply. */
int process_call(struct retry *retry, struct envd *envd, const char *method, json_object *request,
		 json_object **reply);

/* Sends TERM, or KILL if `force`: envd has no other. Some servers signal the whole group. */
int process_signal(struct retry *retry, struct envd *envd, uint32_t pid, bool force);
