#include <getopt.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include <e2bfs/base/thread.h>
#include <e2bfs/jobs/template.h>

#include "e2bctl.h"
#include "progress.h"

#define OUTAGE_SECONDS 300

/* The log on standard output, with a bar below it on a terminal. */
struct screen {
	bool has_bar;
	double stage_began; /* 0 between stages. */
};

static void erase_bar(struct screen *screen)
{
	if (screen->has_bar)
		fputs(ERASE_LINE, stdout);
	screen->has_bar = false;
}

static void show_line(void *context, const char *text)
{
	erase_bar(context);
	puts(text);
	fflush(stdout);
}

static void show_bar(void *context, const char *activity, uint64_t done, uint64_t total)
{
	struct screen *screen = context;
	double now = monotonic_now();
	AUTO_BUF line = { 0 };

	erase_bar(screen);
	screen->stage_began = activity ? screen->stage_began ?: now : 0;
	if (activity) {
		double elapsed = now - screen->stage_began;
		struct progress progress = { activity, done, total };

		progress.rate = elapsed > 0.5 ? (double)done / elapsed : 0;
		buf_add_progress(&line, &progress, terminal_columns(STDOUT_FILENO));
		fputs(line.data, stdout);
		screen->has_bar = true;
	}
	fflush(stdout);
}

/* Each option is a key of the mount's `build` file, with - for _. */
static int parse_options(struct call *call, int argc, char **argv, struct template_settings *out)
{
	static const struct option options[] = {
		{ "dockerfile", required_argument, NULL, 'f' },
		{ "cpus", required_argument },
		{ "memory-mb", required_argument },
		{ "start-cmd", required_argument },
		{ "ready-cmd", required_argument },
		{ "tags", required_argument },
		{ "no-cache", no_argument },
		{ 0 },
	};

	for (int index = 0, option; (option = getopt_long(argc, argv, "f:", options, &index)) != -1;
	     index = 0) {
		if (option == '?')
			return usage_error();

		AUTO_FREE char *key = xstrdup(options[index].name);
		char *dash = strchr(key, '-');
		if (dash)
			*dash = '_';

		int r = template_settings_set(call, out, key,
					      options[index].has_arg ? optarg : "true");
		if (r < 0)
			return r;
	}
	return argc - optind == 2 ? 0 : usage_error();
}

DEFINE_CLEANUP(struct api, api_free)

int command_build(struct call *call, const char *mountpoint, int argc, char **argv)
{
	AUTO_TEMPLATE_SETTINGS settings = { 0 };
	AUTO(api_freep) struct api *api = NULL;
	struct screen screen = { 0 };

#ifdef M_ARENA_MAX
	/* glibc would reserve 64 MiB for each thread, which counts against `ulimit -v`. */
	mallopt(M_ARENA_MAX, 1);
#endif

	int r = parse_options(call, argc, argv, &settings) ?: api_new(call, OUTAGE_SECONDS, &api);
	if (r != 0)
		return r;

	AUTO_FREE char *context = realpath(argv[optind + 1], NULL);
	if (!context)
		return fail(call, -errno, "cannot read the context %s (%s)", argv[optind + 1],
			    strerror(errno));

	struct template_request request = {
		.name = argv[optind],
		.settings = &settings,
		.context = context,
		.outage = OUTAGE_SECONDS,
	};
	struct template_observer observer = {
		.line = show_line,
		.progress = terminal_columns(STDOUT_FILENO) ? show_bar : NULL,
		.context = &screen,
	};
	r = template_build(call, api, &request, &observer);
	return r > 0 ? -EIO : r;
}
