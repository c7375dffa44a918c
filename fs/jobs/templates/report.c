#include "report.h"

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define SIDE_BY_SIDE 4
#define PROGRESS_LINE_INTERVAL 2.0
/* This much of a secret is hidden too, since a message may have been cut short within one. */
#define TELLING_LENGTH 8

/* Build tools colour their output. Escaped, those codes would only be noise. */
static const char *skip_colour_code(const char *text)
{
	if (!starts_with(text, "\033["))
		return text;

	const char *end = text + 2 + strspn(text + 2, "0123456789;?");
	return *end >= '@' && *end <= '~' ? end + 1 : text;
}

static void add_readable(struct buf *line, const char *text)
{
	while (*text) {
		const char *next = skip_colour_code(text);
		if (next == text && *text == '\t')
			buf_putc(line, *next++);
		if (next == text) {
			next += 1 + strcspn(text + 1, "\033\t");
			buf_add_printable(line, text, next - text);
		}
		text = next;
	}
}

static size_t secret_length(const struct words *secrets, const char *text)
{
	size_t longest = 0;

	for (size_t i = 0; secrets && i < secrets->count; i++) {
		const char *secret = secrets->items[i];
		size_t length = 0;

		while (secret[length] && secret[length] == text[length])
			length++;
		if (length > longest && (length >= TELLING_LENGTH || !secret[length]))
			longest = length;
	}
	return longest;
}

char *report_redact(const struct report *report, const char *text)
{
	AUTO_BUF out = { 0 };

	while (*text) {
		size_t length = secret_length(report->secrets, text);
		if (length > 0)
			buf_puts(&out, "[secret]");
		else
			buf_putc(&out, *text);
		text += length ?: 1;
	}
	return buf_take(&out);
}

void report_text(struct report *report, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *whole = xvasprintf(format, arguments);
	va_end(arguments);
	AUTO_FREE char *text = report_redact(report, whole);

	LOCKED(&report->lock);
	char *rest = text;
	do {
		AUTO_BUF line = { 0 };
		char *end = rest + strcspn(rest, "\r\n");
		char *next = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');

		*end = '\0';
		add_readable(&line, rest);
		report->observer->line(report->observer->context, buf_text(&line));
		rest = next;
	} while (*rest);
}

/* The threads of one stage. */
struct crew {
	struct stage *stage;
	double patience;
	atomic_size_t next_item;
	atomic_bool stop;

	pthread_mutex_t lock; /* Guards the rest. */
	pthread_cond_t changed;
	unsigned working;
	int error;
	char *why;
};

static void work_through_items(void *context)
{
	struct crew *crew = context;
	struct stage *stage = crew->stage;
	struct call call = { .stop = &crew->stop, .patience = crew->patience };
	int r = 0;

	for (size_t item; r == 0 && (item = crew->next_item++) < stage->item_count;)
		r = stage->work(&call, stage, item);

	LOCKED(&crew->lock);
	if (r < 0 && !crew->stop) {
		crew->stop = true;
		crew->error = r;
		crew->why = xstrdup(call_cause(&call, r));
	}
	crew->working--;
	pthread_cond_signal(&crew->changed);
}

static void show_progress(struct report *report, const char *activity, uint64_t done,
			  uint64_t total)
{
	const struct template_observer *observer = report->observer;

	LOCKED(&report->lock);
	if (observer->progress)
		observer->progress(observer->context, activity, done, total);
}

static void write_progress(struct report *report, const char *activity, uint64_t done,
			   uint64_t total)
{
	AUTO_BUF amount = { 0 };

	if (report->observer->progress || total == 0)
		return;
	buf_add_size(&amount, (double)done);
	buf_puts(&amount, " of ");
	buf_add_size(&amount, (double)total);
	report_text(report, "%s: %d%%, %s", activity, (int)(100.0 * (double)done / (double)total),
		    amount.data);
}

/* Waits a moment. False once all threads are done. */
static bool still_working(struct call *call, struct crew *crew)
{
	LOCKED(&crew->lock);
	if (crew->working == 0)
		return false;

	int r = call_wait(call, &crew->changed, &crew->lock);
	if (r < 0 && !crew->stop) {
		crew->stop = true;
		crew->error = r;
	}
	return crew->working > 0;
}

int stage_run(struct call *call, struct stage *stage, struct report *report)
{
	struct crew crew = {
		.stage = stage,
		.patience = call->patience,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.working = SIDE_BY_SIDE,
	};
	struct workers *workers = workers_new();
	double last_line = monotonic_now();

	for (int i = 0; i < SIDE_BY_SIDE; i++)
		workers_run(workers, work_through_items, &crew);

	while (still_working(call, &crew)) {
		show_progress(report, stage->activity, stage->done, stage->total);
		if (monotonic_now() - last_line >= PROGRESS_LINE_INTERVAL) {
			write_progress(report, stage->activity, stage->done, stage->total);
			last_line = monotonic_now();
		}
	}
	workers_free(workers);
	show_progress(report, NULL, 0, 0);

	AUTO_FREE char *why = crew.why;
	if (why)
		call_explain(call, "%s", why);
	return crew.error;
}
