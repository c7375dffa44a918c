/* The files of a cell's results/. They lie end to end in one log, so that a small one costs little.
 * Threads: one thread adds files, and any may look at those that have been published. */
#pragma once

#include <e2bfs/jobs/chunk_log.h>

#define CELL_RESULT_LIMIT 10000

struct cell_results;

struct result_file {
	const char *name; /* Lasts as long as the results. */
	uint64_t offset, size;
};

struct cell_results *cell_results_new(struct log_store *store);
/* Accepts NULL. */
void cell_results_free(struct cell_results *results);

/* Borrowed. Append a file's bytes to it, and then publish them. */
struct chunk_log *cell_results_log(struct cell_results *results);
/* Copies the name. A file whose name is taken is left out. */
int cell_results_publish(struct call *call, struct cell_results *results, struct result_file file);

/* Files are numbered from 0 in the order they came. Both are false if there is no such file. */
bool cell_results_get(struct cell_results *results, unsigned index, struct result_file *out);
bool cell_results_find(struct cell_results *results, const char *name, unsigned *index);
