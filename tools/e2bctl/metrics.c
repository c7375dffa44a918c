/* e2bctl metrics. */
#include <inttypes.h>
#include <math.h>

#include <e2bfs/base/text.h>

#include "account.h"
#include "dialogue.h"
#include "e2bctl.h"
#include "grid.h"

static int fetch(struct call *call, const struct account *account, struct target *target,
		 const void *context)
{
	AUTO_SANDBOX_INFO info = { 0 };

	int r = account_look_up(call, account, target->id, &info);
	if (r == 0)
		r = control_metrics(call, account->api, target->id, &target->findings);
	if (r < 0)
		return r;
	if (json_object_array_length(target->findings) == 0)
		return fail(call, -ENODATA,
			    "sandbox %s has no metrics yet: try again once it has run for a while",
			    target->id);
	return 1;
}

static void copy_number(json_object *to, const char *key, json_object *from, const char *theirs)
{
	json_object *number = json_get(from, theirs, json_type_int);

	json_object_object_add(to, key, json_object_get(number));
}

/* Older servers give only the date. */
static double time_of(json_object *sample)
{
	int64_t seconds = json_get_int(sample, "timestampUnix", 0);

	return seconds ? (double)seconds : json_get_time(sample, "timestamp");
}

/* Under names like those of info.json, and with nothing in it that the server has worded. */
static void add_sample(json_object *samples, const char *id, json_object *theirs)
{
	json_object *sample = json_append_object(samples);
	double percent = json_object_get_double(json_object_object_get(theirs, "cpuUsedPct"));
	AUTO_FREE char *rounded = xasprintf("%.2f", isfinite(percent) ? percent : 0);

	json_set_string(sample, "id", id);
	json_set_time(sample, "time", time_of(theirs));
	copy_number(sample, "cpus", theirs, "cpuCount");
	json_object_object_add(sample, "cpu_percent",
			       must_have(json_object_new_double_s(percent, rounded)));
	copy_number(sample, "memory_used", theirs, "memUsed");
	copy_number(sample, "memory_total", theirs, "memTotal");
	copy_number(sample, "disk_used", theirs, "diskUsed");
	copy_number(sample, "disk_total", theirs, "diskTotal");
}

static void add_samples(json_object *samples, const struct target *target, bool all)
{
	size_t count = json_object_array_length(target->findings);

	for (size_t i = all ? 0 : count - 1; i < count; i++)
		add_sample(samples, target->id, json_object_array_get_idx(target->findings, i));
}

static void add_share(struct grid *grid, json_object *sample, const char *used, const char *total)
{
	AUTO_BUF text = { 0 };

	if (json_get_int(sample, total, 0) > 0) {
		buf_add_size(&text, (double)json_get_int(sample, used, 0));
		buf_puts(&text, " of ");
		buf_add_size(&text, (double)json_get_int(sample, total, 0));
	}
	grid_add(grid, "%s", buf_text(&text));
}

static void add_table(struct buf *text, json_object *samples)
{
	AUTO_GRID grid = { 0 };

	grid_add_headings(&grid, "ID TIME CPU MEMORY DISK");
	for (size_t i = 0; i < json_object_array_length(samples); i++) {
		json_object *sample = json_object_array_get_idx(samples, i);

		grid_add(&grid, "%s", json_get_string(sample, "id", ""));
		grid_add(&grid, "%s", json_get_string(sample, "time", ""));
		grid_add(&grid, "%.1f%% of %" PRId64,
			 json_object_get_double(json_object_object_get(sample, "cpu_percent")),
			 json_get_int(sample, "cpus", 0));
		add_share(&grid, sample, "memory_used", "memory_total");
		add_share(&grid, sample, "disk_used", "disk_total");
		grid_end_row(&grid);
	}
	if (json_object_array_length(samples) > 0)
		grid_render(&grid, text);
}

int command_metrics(struct call *call, const char *chosen_mount, int argc, char **argv)
{
	static const struct option options[] = {
		{ "all", no_argument, NULL, 'a' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	AUTO_ACCOUNT account = { 0 };
	AUTO_JSON *samples = must_have(json_object_new_array());
	AUTO_BUF text = { 0 };
	bool all = false, as_json = false;

	for (int option; (option = next_option(argc, argv, "a", options)) != -1;) {
		if (option == 'a')
			all = true;
		else if (option == 'j')
			as_json = true;
		else
			return EXIT_USAGE;
	}

	int r = account_choose(call, &account, chosen_mount, argv + optind);
	if (r == 0)
		r = account_connect(call, &account);
	if (r < 0)
		return r;

	account_each(&account, fetch, NULL);
	for (size_t i = 0; i < account.count; i++)
		if (account.targets[i].result > 0)
			add_samples(samples, &account.targets[i], all);
	if (as_json)
		buf_add_json(&text, samples);
	else
		add_table(&text, samples);

	r = print_output(call, buf_text(&text));
	int status = account_report(&account);
	return r < 0 ? r : status;
}
