/* Starts programs without copying the server's memory.
 * Threads: prepare before starting any; then call from any. */
#pragma once

#include <e2bfs/base/json.h>

#include "account.h"
#include "words.h"

struct program {
	struct words arguments;
	struct words environment;
	char *directory;
	const struct account *account;
	/* Borrowed. They become its descriptors from 0 up; a negative one is /dev/null. */
	int fds[4];
	int fd_count;
	bool own_group;
	bool must_exist;
};

struct child {
	pid_t pid;
	int pidfd;
};

/* Raises the server's limit on descriptors. Programs get the old one. */
void spawn_prepare(void);

/* The account's variables, overridden by an object of strings, which may be NULL. */
void program_set_environment(struct program *program, json_object *variables);
void program_free(struct program *program);

/* As in a shell, a program that cannot be found starts, complains and exits with 127, unless
 * it must exist. The caller owns the pidfd. The process is the calling thread's child until that
 * thread ends. */
int spawn(const struct program *program, struct child *child);
