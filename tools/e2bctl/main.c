#include <getopt.h>
#include <stdio.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>

#include "account.h"
#include "e2bctl.h"

static const struct command {
	const char *name, *arguments, *summary;
	command_function *run;
	bool needs_no_mount;
	bool finds_own_mount; /* If it needs one. It gets the value of -m as it is, or NULL. */
	const char *options;  /* Optional lines for its own --help. */
} commands[] = {
	{ "run", "[OPTION...] COMMAND...", "run a command in the sandbox", command_run,
	  .options = run_options },
	{ "shell", "[OPTION...] [NAME]", "open a shell there; one with a name can be joined again",
	  command_shell, .options = shell_options },
	{ "jobs", "", "list the commands and cells", command_jobs },
	{ "logs", "[--follow] NAME", "print a job's output", command_logs,
	  .options = logs_options },
	{ "signal", "NAME [SIGNAL]", "send a job a signal; default: TERM", command_signal },
	{ "code", "[--language NAME] [--context NAME] [--detach NAME] [FILE]",
	  "run a cell in the sandbox's code interpreter", command_code },
	{ "forward", "[LOCAL:]PORT...", "reach ports of the sandbox at 127.0.0.1",
	  command_forward },
	{ "batch", "[--raw-links] COMMAND...", "run a local command with writeback, then sync",
	  command_batch, .finds_own_mount = true, .options = batch_options },
	{ "watch", "[--json] PATH", "print the sandbox's changes at or below a path", command_watch,
	  .finds_own_mount = true, .options = watch_options },
	{ "build", "[OPTION...] NAME DIR", "build a template from a Dockerfile and its context",
	  command_build, .needs_no_mount = true, .options = build_options },
	{ "templates", "[--json] | delete NAME...", "list the team's templates, or delete some",
	  command_templates, .needs_no_mount = true },
	{ "list", "[--json] [KEY=VALUE...]", "list the team's sandboxes", command_list,
	  .needs_no_mount = true },
	{ "pause", "[ID... | KEY=VALUE...]", "deliver what is waiting, then pause sandboxes",
	  command_pause, .finds_own_mount = true },
	{ "resume", "[--timeout SECONDS] [ID... | KEY=VALUE...]", "resume sandboxes",
	  command_resume, .finds_own_mount = true },
	{ "kill", "[--yes] [ID... | KEY=VALUE...]", "end sandboxes, and lose their files",
	  command_kill, .finds_own_mount = true },
	{ "snapshot", "[--name NAME] [--disk-only] [ID] | --list [ID]",
	  "save a sandbox, for e2bfs new:SNAPSHOT", command_snapshot, .finds_own_mount = true },
	{ "fork", "[--count N] [--timeout SECONDS] [ID]", "start copies of a running sandbox",
	  command_fork, .finds_own_mount = true },
	{ "metrics", "[--all] [--json] [ID... | KEY=VALUE...]",
	  "show the use of processors, memory and disk", command_metrics, .finds_own_mount = true },
	{ "url", "PORT [ID]", "print the public address of a port", command_url,
	  .finds_own_mount = true },
	{ "status", "[--watch]", "show transfers, jobs and errors", command_status },
	{ "cancel", "PATH...", "cancel the transfers of a file or directory", command_cancel },
	{ "unmount", "[--force]", "deliver what is waiting, then unmount", command_unmount },
};

static void print_commands(FILE *stream)
{
	fputs("usage: e2bctl [-m MOUNTPOINT] COMMAND\n\n", stream);
	for (const struct command *command = commands; command < commands + COUNT_OF(commands);
	     command++)
		fprintf(stream, "  %s %s\n      %s\n", command->name, command->arguments,
			command->summary);
	fputs("\nWithout -m, the mount is that of the working directory, else your only one.\n"
	      "Without an ID, the sandbox is that mount's. See e2bctl(1).\n",
	      stream);
}

static int refuse_without_command(void)
{
	print_commands(stderr);
	return EXIT_USAGE;
}

static int run_command(struct call *call, const char *chosen_mount, int argc, char **argv)
{
	const struct command *running = NULL;
	AUTO_FREE char *mountpoint = NULL;

	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (streq(commands[i].name, argv[0]))
			running = &commands[i];
	if (!running) {
		log_error("there is no command \"%s\": e2bctl --help lists them", argv[0]);
		return EXIT_USAGE;
	}
	usage_set(running->name, running->arguments, !running->needs_no_mount);
	if (argc == 2 && (streq(argv[1], "--help") || streq(argv[1], "-h"))) {
		usage_print(stdout);
		printf("\n  %s\n\n", running->summary);
		if (running->options)
			puts(running->options);
		puts("See e2bctl(1).");
		return 0;
	}

	optind = 0;
	if (running->finds_own_mount)
		return running->run(call, chosen_mount, argc, argv);

	int r = 0;
	if (!running->needs_no_mount)
		r = find_mount(call, chosen_mount, &mountpoint);
	if (r < 0)
		return r;
	return running->run(call, mountpoint, argc, argv);
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "help", no_argument, NULL, 'h' },
		{ "mount", required_argument, NULL, 'm' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	const char *chosen_mount = NULL;
	struct call call = { 0 };

	for (int option; (option = getopt_long(argc, argv, "+hm:V", options, NULL)) != -1;) {
		switch (option) {
		case 'm':
			chosen_mount = optarg;
			break;
		case 'h':
			print_commands(stdout);
			return 0;
		case 'V':
			puts("e2bctl " E2BFS_VERSION);
			return 0;
		default:
			return refuse_without_command();
		}
	}
	if (optind == argc)
		return refuse_without_command();

	int r = run_command(&call, chosen_mount, argc - optind, argv + optind);
	if (r < 0)
		log_error("%s", call_cause(&call, r));
	account_heed_signals();
	return r < 0 ? EXIT_FAILURE : r;
}
