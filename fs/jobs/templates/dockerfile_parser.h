/* What the files of the Dockerfile parser share.
 * Threads: a parser belongs to one thread. */
#pragma once

#include "deferred.h"
#include "dockerfile.h"
#include "expand.h"
#include "instruction.h"

/* A CMD or an ENTRYPOINT: the words of a JSON array, or else at most one, for a shell. */
struct command {
	struct words words;
	bool is_json, given;
};

/* Values as expand.h takes them. */
struct variables {
	json_object *global;  /* The platform's arguments, and the ARGs before the first FROM. */
	json_object *exact;   /* The stage's ARGs and ENVs. */
	json_object *assumed; /* The same, if the base image sets nothing that has a default. */
	json_object *hidden;  /* Of ENVs for which an ARG has another, until the build's end. */
	/* Sets of names. */
	json_object *from_env, *declared, *noted;
};

struct parser {
	struct call *call;
	const struct dockerfile *file;
	struct recipe *recipe;
	char escape;
	const struct instruction *now;

	struct variables variables;
	size_t budget;

	bool in_last_stage, stage_has_command;
	struct words shell; /* Empty for the server's own. */
	bool names_bash;    /* If not, the server's only stands in for Docker's sh. */
	struct command command, entrypoint;
	bool has_workdir;
	char *workdir; /* Clean, or NULL if only the server knows it. */
};

#define remark(parser, level, ...)                                                                 \
	recipe_remark((parser)->recipe, level, (parser)->now->line, __VA_ARGS__)

/* dockerfile_variables.c */

void variables_init(struct variables *variables, const struct dockerfile *file);
void variables_free(struct variables *variables);

/* Each adds a word, unquoted and expanded, for another use. All but the first may defer variables.
 * In FROM, which sees only the global arguments. */
int expand_globally(struct parser *parser, const char *word, struct buf *out);
/* Where the server will have all of the build's variables. */
int expand_for_server(struct parser *parser, const char *word, struct buf *out);
/* Where it will not, so that defaults must be taken now. */
int expand_with_defaults(struct parser *parser, const char *word, struct buf *out);
/* The same, but it refuses what it would have to defer. */
int expand_fully(struct parser *parser, const char *word, struct buf *out);

int parse_global_arg(struct parser *parser);
int parse_arg(struct parser *parser);
int parse_env(struct parser *parser);
/* After the last instruction. */
void finish_variables(struct parser *parser);

/* dockerfile_stages.c */

/* A FROM, and the instructions up to the next. */
struct stage_range {
	size_t first, end;
};

/* Sets the recipe's image, and gives the stages that make up the target, the earliest first. The
 * caller owns *out. Returns their count. After a failure, parser->now is the FROM at fault, if any.
 */
int choose_stages(struct parser *parser, const struct instruction *instructions, size_t count,
		  struct stage_range **out);

/* dockerfile_commands.c */

int parse_run(struct parser *parser);
int parse_shell(struct parser *parser);
int parse_cmd(struct parser *parser);
int parse_entrypoint(struct parser *parser);
/* The caller owns the result, which is NULL if there is none. */
char *start_command(const struct parser *parser);

/* dockerfile_user.c */

int parse_user(struct parser *parser);
int parse_workdir(struct parser *parser);

/* dockerfile_copy.c */

int parse_copy(struct parser *parser);
