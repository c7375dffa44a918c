#include "grid.h"

#include <sys/param.h>

#include <e2bfs/base/text.h>

#define MOST_COLUMNS 16
/* A longer cell pushes the rest of its own row aside, and no other. */
#define WIDEST_COLUMN 64

void grid_free(struct grid *grid)
{
	buf_free(&grid->text);
}

void grid_add(struct grid *grid, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *cell = xvasprintf(format, arguments);
	va_end(arguments);

	buf_add_printable(&grid->text, cell, strlen(cell));
	buf_puts(&grid->text, *cell ? "\t" : "-\t");
}

void grid_end_row(struct grid *grid)
{
	grid->text.data[grid->text.length - 1] = '\n';
}

void grid_add_headings(struct grid *grid, const char *headings)
{
	AUTO_FREE char *copy = xstrdup(headings);

	for (char *rest = copy, *heading; (heading = strsep(&rest, " "));)
		grid_add(grid, "%s", heading);
	grid_end_row(grid);
}

static size_t count_characters(const char *text, size_t length)
{
	size_t count = 0;

	for (size_t i = 0; i < length; i++)
		count += (text[i] & 0xc0) != 0x80;
	return count;
}

static void measure(const struct grid *grid, size_t widths[MOST_COLUMNS])
{
	size_t column = 0;

	for (const char *cell = buf_text(&grid->text); *cell;) {
		size_t length = strcspn(cell, "\t\n");
		size_t width = MIN(count_characters(cell, length), WIDEST_COLUMN);

		widths[column] = MAX(widths[column], width);
		column = cell[length] == '\t' ? (column + 1) % MOST_COLUMNS : 0;
		cell += length + 1;
	}
}

void grid_render(const struct grid *grid, struct buf *out)
{
	size_t widths[MOST_COLUMNS] = { 0 }, column = 0;

	measure(grid, widths);
	for (const char *cell = buf_text(&grid->text); *cell;) {
		size_t length = strcspn(cell, "\t\n");
		size_t width = MIN(count_characters(cell, length), widths[column]);

		buf_add(out, cell, length);
		if (cell[length] == '\t') {
			buf_printf(out, "%*s", (int)(widths[column] - width + 2), "");
			column = (column + 1) % MOST_COLUMNS;
		} else {
			buf_putc(out, '\n');
			column = 0;
		}
		cell += length + 1;
	}
}
