/* What the files of the Dockerfile parser share.
 * Threads: a parser belongs to one thread. */
#pragma once

#include "dockerfile.h"
#include "instruction.h"

/* A CMD or an ENTRYPOINT: the words of a JSON array, or else at most one, for a shell. */
struct command {
	struct words words;
	bool is_json, given;
};

struct parser {
	struct call *call;
	const char *name;
	struct recipe *recipe;
	struct instruction_reader reader;
	const struct instruction *now;
	json_object *variables;
	struct command command, entrypoint;
	bool has_user, has_workdir;
};

/* The step is borrowed from the recipe. `argument`, its first, may be NULL. */
json_object *parser_add_step(struct parser *parser, const char *type, const char *argument);
void step_add_argument(json_object *step, const char *text);
int parser_check_step_count(struct parser *parser);

/* Both take the quotes off a word. The second also expands its variables. */
int parser_unquote(struct parser *parser, const char *word, struct buf *out);
int parser_expand(struct parser *parser, const char *word, struct buf *out);

/* The value of the present instruction's flag, such as "--chown=", or NULL. */
const char *parser_flag(const struct parser *parser, const char *prefix);

int parse_copy(struct parser *parser);
