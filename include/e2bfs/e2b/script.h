/* Short bash scripts, run in the sandbox as its user: all that envd's own calls cannot do.
 *
 * A script is the text of an embedded guest/NAME.sh, which only defines functions, followed by
 * calls to them:
 *
 *	script_begin(&script, guest_list_sh);
 *	script_call(&script, "list_directory", path, NULL);
 *
 * guest/common.sh comes before every script. Whatever the shell prints before that is dropped.
 * envd logs scripts, so no file content goes into one.
 *
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/e2b/process.h>

/* One argument of a process holds 128 KiB. */
#define SCRIPT_SIZE_LIMIT (127UL * 1024)

/* Every script holds this text, by which our processes can be told from those of others. */
#define SCRIPT_MARK "e2bfs-script"

void script_begin(struct buf *script, const char *library);

/* Adds only those of the library's functions that `calls` or the script so far may need, since
 * bash reads a script anew on every run. The library must hold nothing but functions. */
void script_add_needed(struct buf *script, const char *library, const char *calls);

/* Adds a line that calls the function, with each argument up to the NULL as one word. */
void script_call(struct buf *script, const char *function, ...) __attribute__((sentinel));

/* A number as an argument. It lives until the end of the enclosing block. */
#define SCRIPT_NUMBER(value) script_format_number((char[24]){ 0 }, (int64_t)(value))
const char *script_format_number(char text[static 24], int64_t value);

/* One attempt, streamed: process_start() without the noise. */
int script_stream(struct retry *retry, struct envd *envd, const struct buf *script,
		  struct process_stream *stream);

/* One attempt, which replaces *output with at most `limit` bytes (else -EMSGSIZE). If the script
 * exits with a failure, the errno and sentence are those of the last line on its stderr. */
int script_try(struct retry *retry, struct envd *envd, const struct buf *script, struct buf *output,
	       size_t limit);

/* script_try() until there is an answer, so the script must be safe to run twice, even at once. */
int script_run(struct call *call, struct envd *envd, const struct buf *script, struct buf *output,
	       size_t limit);

/* The errno and sentence for what a guest's tool printed when it failed. Never -EAGAIN. */
int script_failure(struct call *call, const char *message);
