/* e2bctl status: status.json, for people. Its strings are printable already. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#include <e2bfs/base/text.h>

#include "e2bctl.h"
#include "progress.h"

#define WATCH_INTERVAL_MS 500
#define ERRORS_SHOWN 5
#define HEADING "%-10s"
#define HEADING_WIDTH 10
#define CURSOR_HOME_AND_CLEAR "\033[H\033[J"

static size_t length_of(json_object *array)
{
	return array ? json_object_array_length(array) : 0;
}

static void add_end(struct buf *screen, const char *timestamp)
{
	struct tm fields = { 0 };

	if (!timestamp || !strptime(timestamp, "%Y-%m-%dT%H:%M:%S", &fields))
		return;
	buf_puts(screen, ", ends in ");
	buf_add_duration(screen, difftime(timegm(&fields), time(NULL)));
}

static void add_sandbox(struct buf *screen, json_object *sandbox, json_object *link)
{
	const char *name = json_get_string(sandbox, "id", json_get_string(sandbox, "url", ""));
	const char *state = json_get_string(sandbox, "state", NULL);
	const char *warning = json_get_string(sandbox, "warning", NULL);
	const char *failure = json_get_string(link, "last_failure", NULL);

	buf_printf(screen, HEADING "%s, as %s", "Sandbox", name,
		   json_get_string(sandbox, "user", "its default user"));
	if (state)
		buf_printf(screen, ", %s", state);
	if (!state || streq(state, "running"))
		add_end(screen, json_get_string(sandbox, "ends_at", NULL));
	buf_putc(screen, '\n');
	if (warning)
		buf_printf(screen, HEADING "%s\n", "Warning", warning);
	buf_printf(screen, HEADING "%s%s%s\n", "Link", json_get_string(link, "state", "unknown"),
		   failure ? ": " : "", failure ? failure : "");
}

static void add_traffic(struct buf *screen, json_object *status)
{
	json_object *counters = json_get(status, "counters", json_type_object);
	int64_t pending = json_get_int(status, "pending_changes", 0);
	int64_t failed = json_get_int(status, "unreported_failures", 0);

	buf_printf(screen, HEADING, "Traffic");
	buf_add_size(screen, (double)json_get_int(counters, "bytes_uploaded", 0));
	buf_puts(screen, " up, ");
	buf_add_size(screen, (double)json_get_int(counters, "bytes_downloaded", 0));
	buf_printf(screen, " down, %" PRId64 " requests, %" PRId64 " retries\n",
		   json_get_int(counters, "requests", 0), json_get_int(counters, "retries", 0));
	if (pending || failed)
		buf_printf(screen, HEADING "%" PRId64 " waiting, %" PRId64 " failed\n", "Changes",
			   pending, failed);
}

static void add_transfer(struct buf *screen, json_object *transfer, unsigned columns)
{
	bool upload = streq(json_get_string(transfer, "direction", ""), "upload");
	struct progress progress = progress_of_transfer(transfer);
	int64_t retries = json_get_int(transfer, "retries", 0);

	buf_printf(screen, HEADING, upload ? "Upload" : "Download");
	buf_add_progress(screen, &progress, columns ? MAX(columns, 30) - HEADING_WIDTH : 0);
	if (retries)
		buf_printf(screen, "\n" HEADING "%" PRId64 " retries so far", "", retries);
	buf_putc(screen, '\n');
}

static void add_job(struct buf *screen, json_object *job)
{
	json_object *code = json_get(job, "exit_code", json_type_int);

	buf_printf(screen, HEADING "%s  %s", "Job", json_get_string(job, "path", ""),
		   json_get_string(job, "status", ""));
	if (code)
		buf_printf(screen, " (%d)", json_object_get_int(code));
	buf_putc(screen, '\n');
}

static void add_hints(struct buf *screen, json_object *status)
{
	if (json_get_bool(status, "wants_batch"))
		buf_printf(screen, HEADING "%s\n" HEADING "%s\n", "Hint",
			   "Many small files have each waited for a round trip. To send them", "",
			   "together, put \"e2bctl batch\" before the command, or mount with -o "
			   "writeback.");
	if (json_get_int(status, "links_rewritten", 0))
		buf_printf(screen, HEADING "%s\n" HEADING "%s\n", "Hint",
			   "Symbolic links were rewritten to lead through the mount. To commit or",
			   "",
			   "copy them as they are, use \"e2bctl batch --raw-links COMMAND...\".");
}

static void add_status(struct buf *screen, json_object *status, unsigned columns)
{
	json_object *sandbox = json_get(status, "sandbox", json_type_object);
	json_object *sandboxes = json_get(status, "sandboxes", json_type_array);
	json_object *transfers = json_get(status, "transfers", json_type_array);
	json_object *jobs = json_get(status, "jobs", json_type_array);
	json_object *errors = json_get(status, "errors", json_type_array);

	buf_printf(screen, HEADING "%s on %s\n", "Mount", json_get_string(status, "source", ""),
		   json_get_string(status, "mountpoint", ""));
	if (sandbox)
		add_sandbox(screen, sandbox, json_get(status, "link", json_type_object));
	for (size_t i = 0; i < length_of(sandboxes); i++) {
		sandbox = json_object_array_get_idx(sandboxes, i);
		add_sandbox(screen, sandbox, json_get(sandbox, "link", json_type_object));
	}
	add_traffic(screen, status);
	for (size_t i = 0; i < length_of(transfers); i++)
		add_transfer(screen, json_object_array_get_idx(transfers, i), columns);
	for (size_t i = 0; i < length_of(jobs); i++)
		add_job(screen, json_object_array_get_idx(jobs, i));
	for (size_t i = MAX(length_of(errors), ERRORS_SHOWN) - ERRORS_SHOWN; i < length_of(errors);
	     i++) {
		json_object *error = json_object_array_get_idx(errors, i);
		buf_printf(screen, HEADING "%s  %s\n", "Error", json_get_string(error, "time", ""),
			   json_get_string(error, "message", ""));
	}
	add_hints(screen, status);
}

static int show(struct call *call, const char *mountpoint, bool watching)
{
	unsigned columns = terminal_columns(STDOUT_FILENO);
	AUTO_JSON *status = NULL;
	AUTO_BUF screen = { 0 };

	int r = read_status(call, mountpoint, &status);
	if (r < 0)
		return r;

	if (watching && columns)
		buf_puts(&screen, CURSOR_HOME_AND_CLEAR);
	add_status(&screen, status, columns);
	if (watching && !columns)
		buf_putc(&screen, '\n');
	if (fputs(buf_text(&screen), stdout) < 0 || fflush(stdout) != 0)
		return fail(call, -errno, "cannot write the status: %m");
	return 0;
}

int command_status(struct call *call, const char *mountpoint, int argc, char **argv)
{
	bool watching = argc == 2 && (streq(argv[1], "--watch") || streq(argv[1], "-w"));

	if (argc != 1 && !watching)
		return usage_error();

	int r = show(call, mountpoint, watching);
	while (r == 0 && watching) {
		poll(NULL, 0, WATCH_INTERVAL_MS);
		r = show(call, mountpoint, watching);
		if (r == -ENOENT) /* It has been unmounted. */
			return 0;
	}
	return r;
}
