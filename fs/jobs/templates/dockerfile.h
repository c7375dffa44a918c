/* Turns a Dockerfile into the steps of an E2B build, as E2B's SDK does.
 * Threads: a recipe belongs to one thread at a time. */
#pragma once

#include "words.h"

/* A COPY step. All of it is borrowed from the recipe's steps. */
struct copy_step {
	json_object *step; /* Still lacks its filesHash. */
	const char *source, *destination;
	unsigned line;
};

struct recipe {
	char *image;
	char *start_command; /* NULL if there is none. */
	json_object *steps;  /* As the API takes them. */
	struct copy_step *copies;
	size_t copy_count;
	struct words warnings;
};

#define AUTO_RECIPE AUTO(recipe_free) struct recipe
void recipe_free(struct recipe *recipe);

/* `text` has plain newlines. Sentences and warnings begin with "NAME:LINE: ". *out must be zero,
 * and the caller frees it in any case. */
int dockerfile_parse(struct call *call, const char *name, const char *text, struct recipe *out);
