/* commands/, code/ and templates/: directories of jobs.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/base/json.h>
#include <e2bfs/files/sandbox.h>
#include <e2bfs/item/mount.h>

struct job_directory;

/* How to reach a sandbox's code interpreter. The strings are copied. */
struct interpreter_address {
	const char *url;
	const char *traffic_token; /* Optional. */
};

/* Each borrows the mount and the sandbox, and holds no connection or thread until it is used. */
struct job_directory *commands_new(struct mount *mount, struct sandbox *sandbox);
struct job_directory *cells_new(struct mount *mount, struct sandbox *sandbox,
				const struct interpreter_address *address);
struct job_directory *templates_new(struct mount *mount);

/* Stops following, and leaves commands running. Accepts NULL. Its items must have been dropped. */
void job_directory_free(struct job_directory *directory);

/* Borrowed: hold it to keep it. */
struct item job_directory_root(struct job_directory *directory);

/* Whether a job of it runs, or somebody holds one of its items. */
bool job_directory_in_use(struct job_directory *directory);

/* Appends an object for each job that it knows: path (the prefix, "/" and the name), status and
 * exit_code. Never waits for the network. */
void job_directory_describe(struct job_directory *directory, const char *prefix,
			    json_object *array);
