#include <malloc.h>
#include <stdio.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/jobs/template.h>

#include "dialogue.h"
#include "e2bctl.h"
#include "progress.h"

#define OUTAGE_SECONDS 300

const char build_options[] =
	"  -f, --dockerfile FILE     from DIR; default: e2b.toml's, e2b.Dockerfile, Dockerfile\n"
	"      --config FILE|none    from DIR; default: e2b.toml, if there is one\n"
	"      --build-arg NAME[=VALUE]  a value for an ARG; default: the environment's\n"
	"      --target STAGE        the stage to build; default: the last\n"
	"      --registry-auth FILE  credentials for a private base image\n"
	"      --cpus COUNT, --memory-mb MEBIBYTES       the size of its sandboxes\n"
	"      --start-cmd COMMAND, --ready-cmd COMMAND  what they run, and what says it is up\n"
	"      --tags TAG,...        tags for this build\n"
	"      --no-cache            build every step anew\n"
	"      --dry-run             print the steps, files and sizes; needs no key\n"
	"      --outage SECONDS      how long to go on without progress; default: 300\n";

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
	if (!activity) {
		screen->stage_began = 0;
	} else {
		screen->stage_began = screen->stage_began ?: now;
		double elapsed = now - screen->stage_began;
		struct progress progress = { activity, done, total };

		progress.rate = elapsed > 0.5 ? (double)done / elapsed : 0;
		buf_add_progress(&line, &progress, terminal_columns(STDOUT_FILENO));
		fputs(line.data, stdout);
		screen->has_bar = true;
	}
	fflush(stdout);
}

/* As in Docker, a name alone takes its value from the environment, if that has one. */
static int set_argument(struct call *call, struct template_settings *out, const char *text)
{
	if (strchr(text, '='))
		return template_settings_set(call, out, "build_arg", text);
	if (!getenv(text)) {
		log_warning("--build-arg %s is left out, since the environment does not have it",
			    text);
		return 0;
	}

	AUTO_FREE char *pair = xasprintf("%s=%s", text, getenv(text));
	return template_settings_set(call, out, "build_arg", pair);
}

/* Credentials are seldom in the context, so their path is from the working directory. */
static int set_credentials(struct call *call, struct template_settings *out, const char *path)
{
	AUTO_FREE char *directory = get_current_dir_name();
	AUTO_FREE char *absolute = xasprintf("%s/%s", directory ?: "", path);

	return template_settings_set(call, out, "registry_auth",
				     *path == '/' || !*path ? path : absolute);
}

static int set_outage(struct call *call, double *outage, const char *text)
{
	uint64_t seconds;

	if (!parse_u64(text, &seconds) || seconds == 0)
		return fail(call, -EINVAL, "--outage must be a number of seconds, not '%.40s'",
			    text);
	*outage = (double)seconds;
	return 0;
}

/* The other options are keys of the mount's `build` file, with - for _. */
static int set_key(struct call *call, struct template_settings *out, const struct option *option)
{
	AUTO_FREE char *key = xstrdup(option->name);
	char *dash = strchr(key, '-');

	if (dash)
		*dash = '_';
	return template_settings_set(call, out, key, option->has_arg ? optarg : "true");
}

static int parse_options(struct call *call, int argc, char **argv, struct template_settings *out,
			 double *outage)
{
	static const struct option options[] = {
		{ "dockerfile", required_argument, NULL, 'f' },
		{ "build-arg", required_argument, NULL, 'a' },
		{ "registry-auth", required_argument, NULL, 'r' },
		{ "outage", required_argument, NULL, 'o' },
		{ "config", required_argument },
		{ "target", required_argument },
		{ "cpus", required_argument },
		{ "memory-mb", required_argument },
		{ "start-cmd", required_argument },
		{ "ready-cmd", required_argument },
		{ "tags", required_argument },
		{ "no-cache", no_argument },
		{ "dry-run", no_argument },
		{ 0 },
	};
	int r = 0;

	for (int index = 0, option;
	     r == 0 && (option = next_option_at(argc, argv, "f:", options, &index)) != -1;
	     index = 0) {
		if (option == '?')
			r = EXIT_USAGE;
		else if (option == 'a')
			r = set_argument(call, out, optarg);
		else if (option == 'r')
			r = set_credentials(call, out, optarg);
		else if (option == 'o')
			r = set_outage(call, outage, optarg);
		else
			r = set_key(call, out, &options[index]);
	}
	if (r == 0 && argc - optind != 2)
		return usage_error();
	return r;
}

DEFINE_CLEANUP(struct api, api_free)

int command_build(struct call *call, const char *mountpoint, int argc, char **argv)
{
	AUTO_TEMPLATE_SETTINGS settings = { 0 };
	AUTO(api_freep) struct api *api = NULL;
	struct screen screen = { 0 };
	double outage = OUTAGE_SECONDS;

#ifdef M_ARENA_MAX
	/* glibc would reserve 64 MiB for each thread, which counts against `ulimit -v`. */
	mallopt(M_ARENA_MAX, 1);
#endif

	int r = parse_options(call, argc, argv, &settings, &outage);
	if (r == 0 && !settings.dry_run)
		r = api_new(call, outage, &api);
	if (r != 0)
		return r;
	/* With a limit of the call's own, a failure does not speak of the mount's option. */
	call->patience = outage;

	AUTO_FREE char *context = realpath(argv[optind + 1], NULL);
	if (!context)
		return fail(call, -errno, "cannot read the context %s (%s)", argv[optind + 1],
			    strerror(errno));

	struct template_request request = {
		.name = argv[optind],
		.settings = &settings,
		.context = context,
		.outage = outage,
	};
	struct template_observer observer = {
		.line = show_line,
		.progress = terminal_columns(STDOUT_FILENO) ? show_bar : NULL,
		.context = &screen,
	};
	r = template_build(call, api, &request, &observer);
	if (r == -EHOSTUNREACH)
		return fail(call, r, "no progress for %.0f s (see --outage): %s", outage,
			    call->why);
	if (r > 0)
		return -EIO;
	return r;
}
