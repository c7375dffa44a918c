#include <e2bfs/tree/status.h>

#include <e2bfs/base/log.h>
#include <e2bfs/files/files.h>
#include <e2bfs/tree/roster.h>

/* It changes only if a field goes or changes its meaning. */
#define STATUS_VERSION 1

static void add_to(json_object *object, const char *key, uint64_t amount)
{
	json_set_int(object, key, json_get_int(object, key, 0) + (int64_t)amount);
}

static void add_counts(json_object *status, const struct link_stats *link,
		       const struct files_stats *files, uint64_t scripts)
{
	json_object *counters = json_get(status, "counters", json_type_object);

	add_to(counters, "requests", link->requests);
	add_to(counters, "scripts", scripts);
	add_to(counters, "retries", link->retries);
	add_to(counters, "bytes_uploaded", link->bytes_sent);
	add_to(counters, "bytes_downloaded", link->bytes_received);
	add_to(counters, "files_uploaded", files->files_uploaded);
	add_to(counters, "files_downloaded", files->files_downloaded);
	add_to(counters, "listings", files->listings);
	add_to(status, "pending_changes", files->pending_changes);
	add_to(status, "unreported_failures", files->unreported_failures);
	json_set_bool(status, "wants_batch",
		      json_get_bool(status, "wants_batch") || files->wants_batch);
}

static void describe_link(json_object *link, const struct link_stats *stats)
{
	static const char *const states[] = {
		[LINK_UP] = "up",
		[LINK_RETRYING] = "retrying",
		[LINK_DOWN] = "down",
		[LINK_BLOCKED] = "blocked",
	};

	json_set_string(link, "state", states[stats->state]);
	json_set_printable(link, "last_failure",
			   stats->last_failure[0] ? stats->last_failure : NULL);
}

static void describe_sandbox(void *context, struct roster_entry *entry)
{
	json_object *status = context;
	struct sandbox *sandbox = entry->sandbox;
	struct link_stats link = link_stats(sandbox->envd->link);
	struct files_stats files = files_stats(sandbox->files);
	bool alone = !*entry->place;
	json_object *object =
		alone ? json_set_object(status, "sandbox")
		      : json_append_object(json_get(status, "sandboxes", json_type_array));

	json_set_printable(object, "id", sandbox->envd->sandbox_id);
	json_set_printable(object, "url", sandbox->envd->url);
	json_set_printable(object, "user", sandbox->channel->user.name);
	json_set_printable(object, "home", sandbox->channel->user.home);
	entry->describe(entry, object, json_get(status, "jobs", json_type_array));
	describe_link(json_set_object(alone ? status : object, "link"), &link);
	add_counts(status, &link, &files, sandbox->envd->scripts_run);

	AUTO_FREE char *prefix = xasprintf("%sfiles", entry->place);
	files_describe_transfers(sandbox->files, prefix,
				 json_get(status, "transfers", json_type_array));
}

static void describe_error(void *errors, time_t when, const char *message)
{
	json_object *error = json_append_object(errors);
	struct tm fields;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&when, &fields));
	json_set_string(error, "time", stamp);
	json_set_string(error, "message", message);
}

static void describe_memory(json_object *memory, struct budget_usage usage)
{
	json_set_int(memory, "limit", (int64_t)usage.limit);
	json_set_int(memory, "used", (int64_t)usage.used);
	json_set_int(memory, "peak", (int64_t)usage.peak);
}

json_object *status_describe(struct mount *mount, struct source *source)
{
	json_object *status = must_have(json_object_new_object());

	json_set_int(status, "version", STATUS_VERSION);
	json_set_string(status, "e2bfs", E2BFS_VERSION);
	json_set_int(status, "pid", getpid());
	json_set_printable(status, "source", mount->source);
	json_set_printable(status, "mountpoint", mount->mountpoint);
	json_set_bool(status, "writeback", mount->options.writeback);

	/* Every field is there, and in this order, however many sandboxes fill them in. */
	json_set_string(status, "sandbox", NULL);
	json_set_string(status, "link", NULL);
	json_set_array(status, "sandboxes");
	json_set_object(status, "counters");
	add_counts(status, &(struct link_stats){ 0 }, &(struct files_stats){ 0 }, 0);
	json_set_int(status, "links_rewritten", (int64_t)mount->links_rewritten);
	json_set_array(status, "transfers");
	json_set_array(status, "jobs");
	roster_each(mount->roster, describe_sandbox, status);

	log_each_recent_error(describe_error, json_set_array(status, "errors"));
	describe_memory(json_set_object(status, "memory"), budget_usage(mount->budget));
	if (source->describe)
		source->describe(source, status);
	return status;
}
