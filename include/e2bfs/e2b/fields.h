/* Reads a script's output as fields, each ended by a NUL. It borrows the bytes. */
#pragma once

#include <string.h>

#include <e2bfs/base/buf.h>

struct fields {
	const char *at, *end;
};

static inline struct fields fields_of(const struct buf *output)
{
	return (struct fields){ buf_text(output), buf_text(output) + output->length };
}

/* NULL if no whole field is left. */
static inline const char *fields_next(struct fields *fields)
{
	const char *field = fields->at;
	const char *end = memchr(field, '\0', fields->end - field);

	if (!end)
		return NULL;
	fields->at = end + 1;
	return field;
}
