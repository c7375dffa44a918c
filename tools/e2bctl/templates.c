#include <inttypes.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/e2b/builds.h>

#include "dialogue.h"
#include "e2bctl.h"
#include "grid.h"

#define PATIENCE_SECONDS 30

static void add_names(struct grid *grid, json_object *template)
{
	json_object *names = json_get(template, "names", json_type_array)
				     ?: json_get(template, "aliases", json_type_array);
	AUTO_BUF text = { 0 };

	for (size_t i = 0; names && i < json_object_array_length(names); i++)
		buf_printf(&text, "%s%s", i > 0 ? "," : "",
			   json_object_get_string(json_object_array_get_idx(names, i)) ?: "");
	grid_add(grid, "%s", buf_text(&text));
}

static void add_number(struct grid *grid, json_object *template, const char *key, const char *unit)
{
	int64_t number = json_get_int(template, key, 0);

	if (number > 0)
		grid_add(grid, "%" PRId64 "%s", number, unit);
	else
		grid_add(grid, "-");
}

static void add_row(struct grid *grid, json_object *template)
{
	const char *updated = json_get_string(template, "updatedAt", "");

	add_names(grid, template);
	grid_add(grid, "%s", json_get_string(template, "templateID", ""));
	grid_add(grid, "%s", json_get_string(template, "buildStatus", ""));
	add_number(grid, template, "cpuCount", "");
	add_number(grid, template, "memoryMB", "M");
	add_number(grid, template, "diskSizeMB", "M");
	grid_add(grid, "%s", json_get_bool(template, "public") ? "public" : "team");
	grid_add(grid, "%.*s", (int)strcspn(updated, "T"), updated);
	grid_end_row(grid);
}

static void add_table(struct buf *text, json_object *templates)
{
	AUTO_GRID grid = { 0 };

	grid_add_headings(&grid, "NAME ID STATUS CPUS MEMORY DISK ACCESS UPDATED");
	for (size_t i = 0; i < json_object_array_length(templates); i++)
		add_row(&grid, json_object_array_get_idx(templates, i));
	grid_render(&grid, text);
}

static int list(struct call *call, struct api *api, bool as_json)
{
	AUTO_JSON *templates = NULL;
	AUTO_BUF text = { 0 };

	int r = templates_list(call, api, &templates);
	if (r < 0)
		return r;
	if (as_json)
		buf_add_json(&text, templates);
	else
		add_table(&text, templates);
	return print_output(call, buf_text(&text));
}

static int delete_each(struct call *call, struct api *api, char **names)
{
	int status = 0;

	for (; *names; names++) {
		int r = template_delete(call, api, *names);
		if (r == 0)
			continue;

		log_error("cannot delete '%s': %s", *names, call_cause(call, r));
		status = EXIT_FAILURE;
		if (r == -EHOSTUNREACH)
			break;
	}
	return status;
}

DEFINE_CLEANUP(struct api, api_free)

int command_templates(struct call *call, const char *mountpoint, int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, { 0 } };
	AUTO(api_freep) struct api *api = NULL;
	bool as_json = false;

	for (int option; (option = next_option(argc, argv, "", options)) != -1;) {
		if (option != 'j')
			return EXIT_USAGE;
		as_json = true;
	}

	bool deletes = argc - optind >= 2 && streq(argv[optind], "delete") && !as_json;
	if (optind < argc && !deletes)
		return usage_error();

	call->patience = PATIENCE_SECONDS;
	int r = api_new(call, PATIENCE_SECONDS, &api);
	if (r < 0)
		return r;
	if (deletes)
		return delete_each(call, api, argv + optind + 1);
	return list(call, api, as_json);
}
