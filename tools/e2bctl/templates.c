#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/e2b/builds.h>

#include "e2bctl.h"

#define PATIENCE_SECONDS 30
#define WIDEST_COLUMN 64

enum column {
	COLUMN_NAME,
	COLUMN_ID,
	COLUMN_STATUS,
	COLUMN_CPUS,
	COLUMN_MEMORY,
	COLUMN_DISK,
	COLUMN_ACCESS,
	COLUMN_UPDATED,
	COLUMN_COUNT,
};

static const char *const headings[COLUMN_COUNT] = {
	"NAME", "ID", "STATUS", "CPUS", "MEMORY", "DISK", "ACCESS", "UPDATED",
};

static void add_text(struct buf *cell, const char *text)
{
	buf_add_printable(cell, text, strlen(text));
}

static void add_names(struct buf *cell, json_object *template)
{
	json_object *names = json_get(template, "names", json_type_array)
				     ?: json_get(template, "aliases", json_type_array);

	for (size_t i = 0; names && i < json_object_array_length(names); i++) {
		buf_puts(cell, i > 0 ? "," : "");
		add_text(cell, json_object_get_string(json_object_array_get_idx(names, i)) ?: "");
	}
}

static void add_number(struct buf *cell, json_object *template, const char *key, const char *unit)
{
	int64_t number = json_get_int(template, key, 0);

	if (number > 0)
		buf_printf(cell, "%" PRId64 "%s", number, unit);
}

/* The caller owns the result. NULL stands for the headings. */
static char *cell_of(json_object *template, enum column column)
{
	const char *updated = json_get_string(template, "updatedAt", "");
	AUTO_BUF cell = { 0 };

	if (!template)
		return xstrdup(headings[column]);

	switch (column) {
	case COLUMN_NAME:
		add_names(&cell, template);
		break;
	case COLUMN_ID:
		add_text(&cell, json_get_string(template, "templateID", ""));
		break;
	case COLUMN_STATUS:
		add_text(&cell, json_get_string(template, "buildStatus", ""));
		break;
	case COLUMN_CPUS:
		add_number(&cell, template, "cpuCount", "");
		break;
	case COLUMN_MEMORY:
		add_number(&cell, template, "memoryMB", "M");
		break;
	case COLUMN_DISK:
		add_number(&cell, template, "diskSizeMB", "M");
		break;
	case COLUMN_ACCESS:
		buf_puts(&cell, json_get_bool(template, "public") ? "public" : "team");
		break;
	default:
		buf_add_printable(&cell, updated, strcspn(updated, "T"));
	}
	return xstrdup(cell.length > 0 ? cell.data : "-");
}

static void widen(int widths[COLUMN_COUNT], json_object *template)
{
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		AUTO_FREE char *cell = cell_of(template, column);
		widths[column] = MAX(widths[column], (int)strnlen(cell, WIDEST_COLUMN));
	}
}

static void print_row(const int widths[COLUMN_COUNT], json_object *template)
{
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		AUTO_FREE char *cell = cell_of(template, column);

		if (column + 1 < COLUMN_COUNT)
			printf("%-*s  ", widths[column], cell);
		else
			puts(cell);
	}
}

static int list(struct call *call, struct api *api, bool as_json)
{
	AUTO_JSON *templates = NULL;
	int widths[COLUMN_COUNT] = { 0 };

	int r = templates_list(call, api, &templates);
	if (r < 0)
		return r;
	if (as_json) {
		AUTO_BUF text = { 0 };
		buf_add_json(&text, templates);
		fputs(buf_text(&text), stdout);
		return 0;
	}

	size_t count = json_object_array_length(templates);
	widen(widths, NULL);
	for (size_t i = 0; i < count; i++)
		widen(widths, json_object_array_get_idx(templates, i));
	print_row(widths, NULL);
	for (size_t i = 0; i < count; i++)
		print_row(widths, json_object_array_get_idx(templates, i));
	return 0;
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

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		if (option != 'j')
			return usage_error();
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
