/* e2bctl shell: a login shell on a terminal, which with a name can be left and joined again. */
#include <e2bfs/base/text.h>

#include "dialogue.h"
#include "setup.h"
#include "terminal.h"

const char shell_options[] =
	"  -e, --env KEY[=VALUE]  a variable for a new shell; default: its value here\n"
	"      --cwd DIR          where a new shell starts\n"
	"\n"
	"  After Enter, ~. leaves, even if the link is dead, and ~~ types ~.\n";

static bool is_blank(struct call *call, const struct local_job *job, const char *input)
{
	AUTO_BUF text = { 0 };

	return local_job_read(call, job, input, &text) == 0 &&
	       !buf_text(&text)[strspn(buf_text(&text), " \t\r\n")];
}

static int join(struct call *call, const struct local_job *job)
{
	if (is_blank(call, job, "terminal"))
		return fail(call, -ENOTTY, "%s runs with no terminal: `e2bctl logs -f` follows it",
			    job->path);
	return terminal_attend(call, job, NULL);
}

static int start(struct call *call, const struct local_job *job, const struct setup *setup)
{
	if (!is_blank(call, job, "cmd"))
		return fail(
			call, -EEXIST,
			"%s is a command that is not running: remove it, or choose another name",
			job->path);
	int r = local_job_write(call, job, "env", "", 0);
	if (r == 0)
		r = setup_write(call, setup, job);
	if (r == 0)
		r = terminal_attend(call, job, &(struct buf){ 0 });
	return r;
}

int command_shell(struct call *call, const char *mountpoint, int argc, char **argv)
{
	static const struct option options[] = {
		{ "cwd", required_argument, NULL, 'C' },
		{ "env", required_argument, NULL, 'e' },
		{ 0 },
	};
	AUTO_SETUP setup = { .terminal = true };
	AUTO_LOCAL_JOB job = { 0 };
	int r = 0;

	for (int option; r == 0 && (option = next_option(argc, argv, "e:", options)) != -1;) {
		if (option == 'C')
			setup.directory = optarg;
		else if (option == 'e')
			r = setup_add_variable(call, &setup, optarg);
		else
			return EXIT_USAGE;
	}
	if (r == 0 && argc - optind > 1)
		return usage_error();

	if (r == 0)
		r = terminal_require(call, "use `e2bctl run` for a script or a pipe");
	if (r < 0)
		return job_exit_code(call, r);

	r = local_job_make(call, mountpoint, "commands", argv[optind], &job);
	if (r == -EBUSY)
		r = join(call, &job);
	else if (r == 0)
		r = start(call, &job, &setup);
	return job_exit_code(call, r);
}
