#include "progress.h"

#include <sys/ioctl.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>

#define BAR_WIDTH 20
#define NARROWEST_LABEL 12
#define LONGEST_DURATION (9999 * 86400.0)

struct progress progress_of_transfer(json_object *transfer)
{
	return (struct progress){
		.label = json_get_string(transfer, "path", ""),
		.done = json_get_int(transfer, "bytes", 0),
		.total = json_get_int(transfer, "total", 0),
		.rate = json_object_get_double(json_object_object_get(transfer, "rate")),
	};
}

unsigned terminal_columns(int fd)
{
	const char *kind = getenv("TERM");
	struct winsize size;

	if (ioctl(fd, TIOCGWINSZ, &size) < 0 || (kind && streq(kind, "dumb")))
		return 0;
	return size.ws_col ? size.ws_col : 80;
}

void buf_add_duration(struct buf *line, double seconds)
{
	unsigned whole = (unsigned)(MIN(MAX(seconds, 0), LONGEST_DURATION) + 0.5);

	if (whole >= 2 * 86400)
		buf_printf(line, "%ud%02uh", whole / 86400, whole / 3600 % 24);
	else if (whole >= 3600)
		buf_printf(line, "%uh%02um", whole / 3600, whole / 60 % 60);
	else if (whole >= 60)
		buf_printf(line, "%um%02us", whole / 60, whole % 60);
	else
		buf_printf(line, "%us", whole);
}

static double fraction_done(const struct progress *progress)
{
	return MIN((double)progress->done / (double)progress->total, 1);
}

static void add_figures(struct buf *line, const struct progress *progress)
{
	if (progress->total)
		buf_printf(line, "%3u%%  ", (unsigned)(fraction_done(progress) * 100));
	buf_add_size(line, (double)progress->done);
	if (progress->total) {
		buf_puts(line, " of ");
		buf_add_size(line, (double)progress->total);
	}
	if (progress->rate <= 0)
		return;

	buf_puts(line, ", ");
	buf_add_size(line, progress->rate);
	buf_puts(line, "/s");
	if (progress->total > progress->done) {
		buf_puts(line, ", ");
		buf_add_duration(line, (double)(progress->total - progress->done) / progress->rate);
		buf_puts(line, " left");
	}
}

void buf_add_bar(struct buf *line, double fraction)
{
	unsigned filled = (unsigned)(fraction * BAR_WIDTH);

	buf_putc(line, '[');
	for (unsigned i = 0; i < BAR_WIDTH; i++)
		buf_puts(line, i < filled ? "=" : i == filled ? ">" : " ");
	buf_puts(line, "] ");
}

/* Keeps the end, which tells paths apart. No character is wider than its bytes. */
static void add_label(struct buf *line, const char *label, size_t room)
{
	AUTO_BUF printable = { 0 };

	buf_add_printable(&printable, label, strlen(label));
	const char *text = buf_text(&printable);
	if (printable.length > room) {
		buf_puts(line, "...");
		text += printable.length - (room - strlen("..."));
		while ((*text & 0xc0) == 0x80)
			text++;
	}
	buf_printf(line, "%s  ", text);
}

void buf_add_progress(struct buf *line, const struct progress *progress, unsigned columns)
{
	const size_t bar = BAR_WIDTH + strlen("[] "), margins = strlen("  ") + 1;
	AUTO_BUF figures = { 0 };

	add_figures(&figures, progress);
	if (columns == 0) {
		add_label(line, progress->label, SIZE_MAX);
	} else if (columns >= figures.length + margins + NARROWEST_LABEL) {
		size_t room = columns - figures.length - margins;
		bool has_bar = progress->total && room >= bar + NARROWEST_LABEL;
		add_label(line, progress->label, has_bar ? room - bar : room);
		if (has_bar)
			buf_add_bar(line, fraction_done(progress));
	}
	buf_add(line, figures.data, columns ? MIN(figures.length, columns - 1) : figures.length);
}
