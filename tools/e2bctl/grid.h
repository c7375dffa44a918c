/* Text in columns, for people.
 * Threads: a grid belongs to one thread at a time. */
#pragma once

#include <e2bfs/base/buf.h>

/* Zero is empty. */
struct grid {
	struct buf text; /* Cells end with a tab, or the last of a row with a newline. */
};

#define AUTO_GRID AUTO(grid_free) struct grid
void grid_free(struct grid *grid);

/* Any bytes will do: the cell is made printable. An empty one shows as "-". */
void grid_add(struct grid *grid, const char *format, ...) PRINTF(2, 3);
void grid_end_row(struct grid *grid);
/* A whole row, from words that have a space between them. */
void grid_add_headings(struct grid *grid, const char *headings);

void grid_render(const struct grid *grid, struct buf *out);
