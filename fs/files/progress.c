#include "progress.h"

#define RATE_SECONDS 2.0

void progress_start(struct progress *progress)
{
	progress->newer.when = monotonic_now();
	progress->newer.bytes = progress->tally.bytes;
	progress->older = progress->newer;
}

void progress_tick(struct progress *progress)
{
	double now = monotonic_now();

	if (now - progress->newer.when < RATE_SECONDS)
		return;
	progress->older = progress->newer;
	progress->newer.when = now;
	progress->newer.bytes = progress->tally.bytes;
}

void progress_describe(const struct progress *progress, const char *prefix, const char *path,
		       const char *direction, off_t total, json_object *array)
{
	AUTO_FREE char *shown = xasprintf("%s%s", prefix, path);
	json_object *object = json_append_object(array);
	uint64_t bytes = progress->tally.bytes;
	double seconds = MAX(monotonic_now() - progress->older.when, 1e-3);

	json_set_printable(object, "path", shown);
	json_set_string(object, "direction", direction);
	json_set_int(object, "bytes", total < 0 ? (int64_t)bytes : MIN((int64_t)bytes, total));
	if (total < 0)
		json_set_string(object, "total", NULL);
	else
		json_set_int(object, "total", total);
	json_set_int(object, "rate", (int64_t)((double)(bytes - progress->older.bytes) / seconds));
	json_set_int(object, "retries", (int64_t)progress->tally.retries);
}
