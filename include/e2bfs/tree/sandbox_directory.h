/* The directory of one sandbox: files/, home, commands/, code/, ports/, state and info.json. It
 * is the mount's root, or sandboxes/ID/. It lists, and the last two work, without a connection:
 * that is made when one of the other names is first used. Threads: call from any thread. */
#pragma once

#include <e2bfs/jobs/jobs.h>

struct sandbox_directory;

/* What a source knows of its sandbox. All but connect() are optional. */
struct sandbox_hooks {
	/* Opens the sandbox, which the directory then owns. It runs on one thread at a time, and
	 * never again once it has succeeded. The address's strings must outlive the call; a NULL
	 * url means the sandbox's own, and -o code_url= overrules either. */
	int (*connect)(struct call *call, void *context, struct sandbox **sandbox,
		       struct interpreter_address *interpreter);
	/* Runs before sandbox_close(), for a last word with the sandbox. */
	void (*closing)(void *context);

	/* `state`: a word and a newline out, a line in. Without them it tells what the link knows,
	 * and cannot be written. */
	int (*read_state)(struct call *call, void *context, struct buf *text);
	int (*write_state)(struct call *call, void *context, const char *line);

	/* info.json, which is missing without this. */
	int (*read_info)(struct call *call, void *context, struct buf *text);

	/* Adds members to the sandbox's object in status.json. Never waits for the network. */
	void (*describe)(void *context, json_object *sandbox);

	/* Count the references to the directory, its `home`, `state` and info.json. */
	void (*hold)(void *context);
	void (*drop)(void *context);
};

/* Borrows all but `place`, which is "" for the mount's root or else like "sandboxes/ID/". */
struct sandbox_directory *sandbox_directory_new(struct mount *mount, const char *place,
						const struct sandbox_hooks *hooks, void *context);
/* Closes the sandbox too. Accepts NULL. All items in it must have been dropped. */
void sandbox_directory_free(struct sandbox_directory *directory);

/* Borrowed: hold it to keep it. */
struct item sandbox_directory_root(struct sandbox_directory *directory);

/* Connects now, unless that has been done. */
int sandbox_directory_connect(struct call *call, struct sandbox_directory *directory);
/* Borrowed, and NULL until it is connected. Never waits. */
struct sandbox *sandbox_directory_sandbox(struct sandbox_directory *directory);

/* Whether a job runs, a change waits, or somebody holds an item below a subdirectory. */
bool sandbox_directory_in_use(struct sandbox_directory *directory);

/* A sandbox's configuration as far as the mount's options give it: all but the URL, token and ID.
 */
struct sandbox_config mount_sandbox_config(const struct mount *mount);
