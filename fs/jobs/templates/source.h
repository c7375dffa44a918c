/* Finds what a COPY's source names in a context. As in Docker, a link that it names is followed.
 * Threads: matches belong to one thread at a time. */
#pragma once

#include "file_list.h"

enum source_dialect {
	SOURCE_DOCKER,
	SOURCE_PARENTS, /* COPY --parents, in which "**" stands for any number of directories. */
	SOURCE_SDK,     /* That, and all of sdk_pattern.h. */
};

struct match {
	char *name; /* As the source reaches it. */
	char *path; /* Without links. Only a link that cannot be followed ends in one. */
	mode_t mode;
};

/* Zero is empty. */
struct matches {
	struct match *items;
	size_t count, capacity;
	bool met_ignored, met_way_out; /* Why there may be none. */
};

#define AUTO_MATCHES AUTO(matches_free) struct matches
void matches_free(struct matches *matches);

/* In the order of their names. A source begins at the context's root, and can climb no higher. The
 * caller frees *out in any case. */
int source_match(struct call *call, const struct file_filter *filter, const char *source,
		 enum source_dialect dialect, struct matches *out);

/* The source as a clean path. The caller owns it. */
char *source_clean(const char *source);
