/* Takes a multipart body apart as it arrives. Callbacks return 0, or an error that is passed on.
 * Threads: a parser belongs to its request's thread. */
#pragma once

#include "http.h"

struct multipart_handler {
	/* A name that the part lacks is "". */
	int (*begin)(struct request *request, const char *field, const char *filename);
	int (*data)(struct request *request, const char *bytes, size_t length);
	int (*end)(struct request *request);
};

struct multipart;

/* The caller owns *out. */
int multipart_new(struct request *request, const struct multipart_handler *handler,
		  struct multipart **out);
/* Accepts NULL. */
void multipart_free(struct multipart *parser);

int multipart_feed(struct multipart *parser, const char *bytes, size_t length);
bool multipart_is_complete(const struct multipart *parser);
