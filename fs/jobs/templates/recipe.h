/* What a Dockerfile asks for, as the steps of an E2B build. Its copies are not steps yet: those
 * depend on what the context holds.
 * Threads: a recipe belongs to one thread at a time. */
#pragma once

#include "words.h"

#define STEP_LIMIT 2000

/* A line of bash that gives $owner a group as Docker does: a name's own, or the same number. */
#define ADD_OWNERS_GROUP "case $owner in *:*) ;; *[!0-9]*) owner+=: ;; *) owner+=:$owner ;; esac\n"

/* One source of a COPY or an ADD. */
struct copy {
	unsigned line;
	size_t position; /* How many of the recipe's steps come before it. */
	char *source;
	/* As the server takes them. The last two may be empty. */
	char *destination, *owner, *mode;
	struct words excluded;
	bool into_directory; /* The destination is sure to be one. */
	bool follows_user;   /* A USER other than root is in force. */
	bool keeps_parents, unpacks;
	bool destination_exists, parent_exists; /* For sure. */
};

struct recipe {
	char *name; /* The Dockerfile's, for sentences. */
	char *image;
	char *start_command; /* NULL if there is none. */
	char *user;          /* The last USER's account, or NULL. */
	json_object *steps;  /* As the API takes them. */
	struct copy *copies;
	size_t copy_count;
	struct words remarks; /* Lines for the log. */
};

#define AUTO_RECIPE AUTO(recipe_free) struct recipe
void recipe_free(struct recipe *recipe);

/* A warning says that the template may not be what was meant; a note, that it probably is. */
#define WARNING "warning"
#define NOTE "note"

/* A `line` of 0 names no file. A remark is made once, however often it is asked for. */
void recipe_remark(struct recipe *recipe, const char *level, unsigned line, const char *format, ...)
	PRINTF(4, 5);

/* Puts the file and the line before the call's sentence, and yields error. */
int recipe_blame(struct call *call, const struct recipe *recipe, unsigned line, int error);

/* The step is borrowed from the array. `argument`, its first, may be NULL. */
json_object *steps_add(json_object *steps, const char *type, const char *argument);
void steps_add_script_for_root(json_object *steps, const char *script);
/* Has the directories that are missing of a path, or of its parent, made for their owner, as Docker
 * does. The server would leave them to root. Both texts are fit to stand between double quotes. */
void steps_add_directories(json_object *steps, const char *path, bool only_parent,
			   const char *owner);
int steps_check_count(struct call *call, size_t count);
void step_add_argument(json_object *step, const char *text);
/* Borrowed, or NULL past the last. */
const char *step_argument(json_object *step, size_t index);
