/* Turns a code interpreter's reply into logs, result files and an error text as it arrives, in
 * bounded memory whatever the length of its lines and the order of their keys.
 * Threads: belongs to one thread at a time. */
#pragma once

#include <e2bfs/jobs/cell_results.h>

/* Of an exception's name, value or traceback, and of all exceptions' text together. */
#define CELL_ERROR_PART_LIMIT (32UL << 10)
#define CELL_ERROR_LIMIT (128UL << 10)

struct cell_output;

/* Borrows all three. */
struct cell_output *cell_output_new(struct chunk_log *out, struct chunk_log *err,
				    struct cell_results *results);
/* Accepts NULL. */
void cell_output_free(struct cell_output *output);
DEFINE_CLEANUP(struct cell_output, cell_output_free)

int cell_output_decode(struct call *call, struct cell_output *output, const char *bytes,
		       size_t length);

/* Whether the interpreter has said that the cell is over. */
bool cell_output_has_ended(const struct cell_output *output);
/* The exceptions so far, without colours and safe on a terminal, or NULL. Borrowed. */
const char *cell_output_error(const struct cell_output *output);
