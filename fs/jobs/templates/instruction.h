/* Reads a Dockerfile one instruction at a time: directives, comments, continued lines, flags and
 * here-documents. What an instruction means is left to the parser.
 * Threads: a reader belongs to one thread. */
#pragma once

#include "heredoc.h"

struct instruction {
	unsigned line;      /* Where it starts. Also set after a failure. */
	char *keyword;      /* As written. */
	struct words flags; /* "--name=value", unquoted. */
	char *arguments;
	struct heredoc *heredocs;
	size_t heredoc_count;
};

void instruction_free(struct instruction *instruction);

/* The value of a flag if it has that name, such as "--chown": "" if it has none. Else NULL. */
const char *flag_value(const char *flag, const char *name);
/* The same, for the first of the instruction's flags that has the name. */
const char *instruction_flag(const struct instruction *instruction, const char *name);

struct instruction_reader {
	char *rest;    /* Borrowed, and cut up as it is read. */
	unsigned line; /* The last one taken. */
	char escape;
	bool past_directives;
};

struct instruction_reader instruction_reader(char *text);

/* Returns 1 and fills *out, which must be zero, or returns 0 at the end. */
int instruction_read(struct call *call, struct instruction_reader *reader, struct instruction *out);
