#include <stdio.h>

#include <e2bfs/base/detach.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/e2b/api.h>
#include <e2bfs/jobs/chunk_log.h>
#include <e2bfs/kernel/kernel.h>
#include <e2bfs/tree/batch.h>
#include <e2bfs/tree/root.h>
#include <e2bfs/tree/roster.h>

#include "daemon.h"
#include "options.h"

#define EXIT_USAGE 2
/* At the start, in seconds: how long a server that refuses is tried, and how long a silent one is
 * waited for. The first answer is the slowest, with cold caches at both ends. */
#define FIRST_CONTACT_PATIENCE 3.0
#define FIRST_ANSWER_WAIT 10.0

/* All that a run owns, in the order of its making. */
struct program {
	struct options options;
	char *mountpoint;
	int parent; /* See daemon.h. */
	struct mount mount;
	struct kernel *kernel;
	struct source *source;
	struct root *root;
};

static int open_log(struct call *call, const struct options *options)
{
	log_set_debug(options->debug);
	if (!options->log && !options->foreground)
		log_to_syslog();

	int r = options->log ? log_to_file(options->log) : 0;
	if (r < 0)
		return fail(call, r, "cannot write the log to %s (%s): give -o log= another file",
			    options->log, strerror(-r));
	return 0;
}

static void prepare_mount(struct program *program)
{
	const struct mount_options *options = &program->options.mount;
	struct mount *mount = &program->mount;

	*mount = (struct mount){
		.source = program->options.source,
		.mountpoint = program->mountpoint,
		.options = *options,
		.uid = getuid(),
		.gid = getgid(),
		.started = wall_now(),
		/* The rest is for the buffers of libfuse and libcurl. */
		.budget = budget_new(options->memory / 8 * 7),
		.logs = log_store_new(options->log_cache),
		.roster = roster_new(),
		.batches = batches_new(mount),
	};
	/* Whatever needs an account says why there is none. */
	api_new(&(struct call){ 0 }, options->outage, &mount->api);
}

static int start(struct call *call, struct program *program)
{
	const struct options *options = &program->options;

	int r = clear_dead_mount(call, options->mountpoint);
	if (r == 0)
		r = kernel_check(call, options->mountpoint, &program->mountpoint);
	if (r == 0)
		r = open_log(call, options);
	if (r == 0 && !options->foreground)
		r = daemon_fork(call, &program->parent);
	if (r < 0)
		return r;

	prepare_mount(program);
	program->kernel = kernel_new(&program->mount);
	r = source_open(call, &program->mount, options->source, &program->source);
	if (r < 0)
		return r;
	if (chdir("/") < 0)
		return fail(call, -errno, "cannot leave the working directory for /: %m");

	program->root = root_new(&program->mount, program->source);
	const struct kernel_config config = {
		.root = root_item(program->root),
		.name = program->source->name ?: options->source,
		.fuse_options = buf_text(&options->fuse),
	};
	r = kernel_mount(call, program->kernel, &config);
	if (r == 0 && program->source->mounted)
		program->source->mounted(program->source);
	return r;
}

static void finish(struct program *program)
{
	root_free(program->root);
	if (program->source)
		program->source->close(program->source);
	kernel_free(program->kernel);
	batches_free(program->mount.batches);
	roster_free(program->mount.roster);
	api_free(program->mount.api);
	log_store_free(program->mount.logs);
	budget_free(program->mount.budget);
	free(program->mountpoint);
	options_free(&program->options);
}

/* A failure to start is for whoever typed the command, wherever the log goes. */
static int refuse(const struct call *call, int error, int code)
{
	const char *cause = call_cause(call, error);
	AUTO_BUF sentence = { 0 };

	buf_add_printable(&sentence, cause, strlen(cause));
	fprintf(stderr, "e2bfs: %s\n", buf_text(&sentence));
	return code;
}

int main(int argc, char **argv)
{
	AUTO(finish) struct program program = { 0 };
	struct call call = { .patience = FIRST_CONTACT_PATIENCE, .least_wait = FIRST_ANSWER_WAIT };

	int r = options_parse(&call, argc, argv, &program.options);
	if (r < 0)
		return refuse(&call, r, EXIT_USAGE);
	if (program.options.help || program.options.version) {
		fputs(program.options.help ? options_help : "e2bfs " E2BFS_VERSION "\n", stdout);
		return EXIT_SUCCESS;
	}

	process_prepare();
	r = start(&call, &program);
	if (r < 0)
		return refuse(&call, r, EXIT_FAILURE);
	if (!program.options.foreground)
		daemon_detach(program.parent);

	r = kernel_serve(&call, program.kernel);
	if (r < 0)
		log_error("%s", call_cause(&call, r));
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
