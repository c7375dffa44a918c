/* A Dockerfile's here-documents. The server knows none, so each becomes part of a shell script,
 * the same one that E2B's SDK writes.
 * Threads: call from any thread. */
#pragma once

#include "words.h"

struct heredoc {
	char *name;
	struct buf body;  /* As written: empty, or ending in a newline. */
	bool strips_tabs; /* <<-NAME */
	bool expands;     /* The name had no quotes. */
};

void heredoc_free(struct heredoc *heredoc);

/* If text begins with a marker such as <<EOF, fills *out, which may be NULL, and returns the
 * marker's length. Else returns 0. */
size_t heredoc_parse_marker(const char *text, struct heredoc *out);

/* The script for a RUN whose command has these here-documents. Returns whether it is simply
 * the text of one. */
bool heredoc_run_script(const char *command, const struct heredoc *heredocs, size_t count,
			struct buf *script);

/* The script for a COPY of a here-document. `destination` and `owner` are as in deferred.h.
 * `owner` and `mode` may be empty. */
int heredoc_copy_script(struct call *call, const struct heredoc *heredoc, const char *destination,
			const char *owner, const char *mode, struct buf *script);
