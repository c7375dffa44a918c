/* e2bctl list. */
#include <e2bfs/base/text.h>

#include "account.h"
#include "dialogue.h"
#include "e2bctl.h"
#include "grid.h"
#include "progress.h"

struct roll {
	struct api *api;
	json_object *objects; /* With --json. */
	struct grid grid;
};

static void add_span(struct grid *grid, bool known, double seconds)
{
	AUTO_BUF text = { 0 };

	if (known)
		buf_add_duration(&text, seconds);
	grid_add(grid, "%s", buf_text(&text));
}

/* As account: takes it. */
static void add_metadata(struct grid *grid, json_object *metadata)
{
	AUTO_BUF text = { 0 };

	if (metadata) {
		json_object_object_foreach(metadata, key, value) {
			if (!streq(key, CREATION_KEY))
				buf_printf(&text, "%s%s=%s", text.length ? "," : "", key,
					   json_object_get_string(value) ?: "");
		}
	}
	grid_add(grid, "%s", buf_text(&text));
}

static void add_row(void *context, const struct sandbox_info *info)
{
	struct roll *roll = context;
	struct grid *grid = &roll->grid;
	double now = api_now(roll->api);

	grid_add(grid, "%s", info->id);
	grid_add(grid, "%s", sandbox_state_name(info->state));
	grid_add(grid, "%s", info->template_name ?: info->template ?: "");
	add_span(grid, info->start, now - info->start);
	add_span(grid, info->end && info->state == SANDBOX_RUNNING, info->end - now);
	add_metadata(grid, info->metadata);
	grid_end_row(grid);
}

static void add_object(void *context, const struct sandbox_info *info)
{
	json_object_array_add(((struct roll *)context)->objects, sandbox_info_describe(info));
}

static void roll_free(struct roll *roll)
{
	json_object_put(roll->objects);
	grid_free(&roll->grid);
}

int command_list(struct call *call, const char *chosen_mount, int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, { 0 } };
	AUTO_ACCOUNT account = { 0 };
	AUTO(roll_free) struct roll roll = { 0 };
	AUTO_JSON *metadata = NULL;
	AUTO_BUF text = { 0 };
	bool as_json = false;

	for (int option; (option = next_option(argc, argv, "", options)) != -1;) {
		if (option != 'j')
			return EXIT_USAGE;
		as_json = true;
	}
	if (parse_metadata(call, argv + optind, &metadata) < 0)
		return bad_usage(call);

	int r = account_connect(call, &account);
	if (r < 0)
		return r;

	roll.api = account.api;
	roll.objects = must_have(json_object_new_array());
	grid_add_headings(&roll.grid, "ID STATE TEMPLATE AGE LEFT METADATA");
	r = control_list(call, account.api, metadata, as_json ? add_object : add_row, &roll);
	if (r < 0)
		return r;

	if (as_json)
		buf_add_json(&text, roll.objects);
	else
		grid_render(&roll.grid, &text);
	return print_output(call, buf_text(&text));
}
