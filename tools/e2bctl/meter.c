#include "meter.h"

#include <inttypes.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "e2bctl.h"
#include "footer.h"
#include "progress.h"

#define REDRAW_SECONDS 0.3
#define LARGE_UPLOAD (1 << 20)

/* What status.json counts. */
struct reading {
	int64_t files, bytes, waiting;
	double time;
};

struct meter {
	const char *mountpoint;
	struct workers *painter;
	atomic_bool done;
	struct reading first, last;
};

static struct reading reading_of(json_object *status)
{
	json_object *counters = json_get(status, "counters", json_type_object);

	return (struct reading){
		.files = json_get_int(counters, "files_uploaded", 0),
		.bytes = json_get_int(counters, "bytes_uploaded", 0),
		.waiting = json_get_int(status, "pending_changes", 0),
		.time = monotonic_now(),
	};
}

static json_object *find_large_upload(json_object *status)
{
	json_object *transfers = json_get(status, "transfers", json_type_array);

	for (size_t i = 0; transfers && i < json_object_array_length(transfers); i++) {
		json_object *transfer = json_object_array_get_idx(transfers, i);
		struct progress progress = progress_of_transfer(transfer);
		if (streq(json_get_string(transfer, "direction", ""), "upload") &&
		    MAX(progress.done, progress.total) >= LARGE_UPLOAD)
			return transfer;
	}
	return NULL;
}

/* The bar is of the work that is known so far, which grows while a command writes. */
static void add_totals(struct buf *line, const struct meter *meter, struct reading now)
{
	int64_t files = MAX(now.files - meter->first.files, 0);
	double bytes = (double)MAX(now.bytes - meter->first.bytes, 0);

	buf_add_bar(line, (double)files / (double)MAX(files + now.waiting, 1));
	buf_printf(line, "%" PRId64 " files sent, %" PRId64 " changes waiting, ", files,
		   now.waiting);
	buf_add_size(line, bytes / (now.time - meter->first.time));
	buf_puts(line, "/s");
}

static void draw(struct meter *meter, json_object *status)
{
	json_object *upload = find_large_upload(status);
	json_object *link = json_get(status, "link", json_type_object);
	const char *state = json_get_string(link, "state", "up");
	unsigned columns = MAX(terminal_columns(STDERR_FILENO), 1);
	struct reading now = reading_of(status);
	AUTO_BUF line = { 0 };

	if (!streq(state, "up")) {
		buf_printf(&line, "Changes waiting: %" PRId64 "; link %s", now.waiting, state);
	} else if (upload) {
		struct progress progress = progress_of_transfer(upload);
		buf_add_progress(&line, &progress, columns);
	} else if (now.waiting || now.files != meter->last.files) {
		add_totals(&line, meter, now);
	}
	meter->last = now;

	buf_truncate(&line, MIN(line.length, columns - 1));
	if (line.length)
		footer_show(line.data);
	else
		footer_hide();
}

static void draw_until_done(void *context)
{
	struct meter *meter = context;
	struct call call = { .stop = &meter->done };

	while (call_sleep(&call, REDRAW_SECONDS) == 0) {
		AUTO_JSON *status = NULL;
		if (read_status(&call, meter->mountpoint, &status) == 0)
			draw(meter, status);
	}
	footer_hide();
}

struct meter *meter_start(const char *mountpoint)
{
	struct meter *meter = NEW(struct meter);
	AUTO_JSON *status = NULL;

	meter->mountpoint = mountpoint;
	meter->painter = workers_new();
	if (terminal_columns(STDERR_FILENO) &&
	    read_status(&(struct call){ 0 }, mountpoint, &status) == 0) {
		meter->first = meter->last = reading_of(status);
		workers_run(meter->painter, draw_until_done, meter);
	}
	return meter;
}

void meter_stop(struct meter *meter)
{
	meter->done = true;
	workers_free(meter->painter);
	free(meter);
}
