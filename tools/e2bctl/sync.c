/* Waiting for a mount's changes, with a line of progress on a terminal. */
#include <inttypes.h>
#include <stdio.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "e2bctl.h"
#include "progress.h"

#define REDRAW_SECONDS 0.3

struct display {
	const char *mountpoint;
	atomic_bool done;
};

static json_object *first_upload(json_object *status)
{
	json_object *transfers = json_get(status, "transfers", json_type_array);

	for (size_t i = 0; transfers && i < json_object_array_length(transfers); i++) {
		json_object *transfer = json_object_array_get_idx(transfers, i);
		if (streq(json_get_string(transfer, "direction", ""), "upload"))
			return transfer;
	}
	return NULL;
}

static void draw(json_object *status)
{
	json_object *upload = first_upload(status);
	json_object *link = json_get(status, "link", json_type_object);
	const char *state = json_get_string(link, "state", "up");
	AUTO_BUF line = { 0 };

	if (upload && streq(state, "up")) {
		struct progress progress = progress_of_transfer(upload);
		buf_add_progress(&line, &progress, terminal_columns(STDERR_FILENO));
	} else {
		buf_printf(&line, "Changes waiting: %" PRId64 "; link %s",
			   json_get_int(status, "pending_changes", 0), state);
	}
	fprintf(stderr, ERASE_LINE "%s", buf_text(&line));
}

static void draw_until_done(void *context)
{
	struct display *display = context;
	struct call call = { .stop = &display->done };

	while (call_sleep(&call, REDRAW_SECONDS) == 0) {
		AUTO_JSON *status = NULL;
		if (read_status(&call, display->mountpoint, &status) == 0)
			draw(status);
	}
	fputs(ERASE_LINE, stderr);
}

int sync_mount(struct call *call, const char *mountpoint)
{
	struct display display = { .mountpoint = mountpoint };
	struct workers *painter = workers_new();
	AUTO_BUF failures = { 0 };

	if (terminal_columns(STDERR_FILENO))
		workers_run(painter, draw_until_done, &display);
	int r = read_in_mount(call, mountpoint, "sync", &failures);
	display.done = true;
	workers_free(painter);
	if (r < 0)
		return r;

	char *rest = failures.data;
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			fprintf(stderr, "e2bctl: %s\n", line);
	return failures.length ? EXIT_FAILURE : 0;
}
