/* e2bctl run: a command in the sandbox, as if it ran here. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "dialogue.h"
#include "setup.h"
#include "terminal.h"

#define INPUT_SIZE (256UL << 10)
#define POLL_SECONDS 0.01

const char run_options[] =
	"  -t, --terminal         give it a terminal\n"
	"  -e, --env KEY[=VALUE]  a variable; default: its value here\n"
	"      --cwd DIR          where it runs; default: the matching directory, else the home\n"
	"  -x, --exact            keep the arguments as they are, and do not join them as a "
	"script\n"
	"  -d, --detach NAME      leave it running as that job\n";

/* Reading the terminal from the background would stop us, and /dev/null has nothing to say. */
static bool has_input(void)
{
	struct stat input, null;

	if (fstat(STDIN_FILENO, &input) < 0)
		return false;
	if (isatty(STDIN_FILENO))
		return tcgetpgrp(STDIN_FILENO) == getpgrp();
	return !S_ISCHR(input.st_mode) || stat("/dev/null", &null) < 0 ||
	       input.st_rdev != null.st_rdev;
}

static void *pass_input(void *descriptor)
{
	static char buffer[INPUT_SIZE];
	AUTO_CLOSE int fd = *(int *)descriptor;
	ssize_t length;

	do
		length = read(STDIN_FILENO, buffer, sizeof(buffer));
	while (length > 0 && local_job_feed(fd, buffer, length, NULL));
	if (length < 0)
		log_warning("cannot read the input: %m");
	return NULL;
}

/* Nobody waits for this thread, since the input need never end. */
static int start_input(struct call *call, const struct local_job *job)
{
	static int fd;
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;

	fd = open_in_mount(call, job->path, "stdin", O_WRONLY);
	if (fd < 0)
		return fd;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setsigmask_np(&attributes, &all);
	int error = pthread_create(&thread, &attributes, pass_input, &fd);
	pthread_attr_destroy(&attributes);
	return error ? fail(call, -error, "cannot start a thread: %s", strerror(error)) : 0;
}

static int run_attended(struct call *call, const struct local_job *job, const struct buf *script)
{
	int r = 0;
	if (has_input())
		r = start_input(call, job);

	if (r == 0)
		r = local_job_attend(call, job, "cmd", script);
	local_job_remove(job);
	return r;
}

/* Returns once the command no longer needs this mount. */
static int run_detached(struct call *call, const struct local_job *job, const struct buf *script)
{
	AUTO_BUF status = { 0 };
	AUTO_BUF pid = { 0 };

	int r = local_job_write(call, job, "cmd", script->data, script->length);
	while (r == 0) {
		r = local_job_read(call, job, "status", &status);
		if (r == 0)
			r = local_job_read(call, job, "pid", &pid);
		if (r == 0 && starts_with(buf_text(&status), "failed"))
			return local_job_report(call, job);
		if (r == 0 && (pid.length || starts_with(buf_text(&status), "exited"))) {
			puts(job->path);
			break;
		}
		call_sleep(call, POLL_SECONDS);
	}
	return r;
}

struct request {
	struct setup setup;
	const char *name;
	bool exact;
};

/* Returns EXIT_USAGE once it has said why the command line makes no sense. */
static int parse_options(struct call *call, int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "cwd", required_argument, NULL, 'C' }, { "detach", required_argument, NULL, 'd' },
		{ "env", required_argument, NULL, 'e' }, { "exact", no_argument, NULL, 'x' },
		{ "terminal", no_argument, NULL, 't' },  { 0 },
	};
	int r = 0;

	for (int option; r == 0 && (option = next_option(argc, argv, "+d:e:tx", options)) != -1;) {
		if (option == 'C')
			request->setup.directory = optarg;
		else if (option == 'd')
			request->name = optarg;
		else if (option == 'e')
			r = setup_add_variable(call, &request->setup, optarg);
		else if (option == 't')
			request->setup.terminal = true;
		else if (option == 'x')
			request->exact = true;
		else
			r = EXIT_USAGE;
	}
	if (r == 0 && optind == argc)
		return usage_error();
	return r;
}

/* By exec, the first exact word is a program, and never a keyword, an assignment or a function. */
static void write_script(struct buf *script, char **words, bool exact)
{
	if (exact)
		buf_puts(script, "exec -- ");
	for (; *words; words++) {
		if (exact)
			buf_add_shell_word(script, *words);
		else
			buf_puts(script, *words);
		buf_putc(script, words[1] ? ' ' : '\n');
	}
}

static int run_script(struct call *call, const char *mountpoint, const struct request *request,
		      const struct buf *script)
{
	/* Python and Node ignore PIPE, and count on a failed write that would never come. */
	AUTO_LOCAL_JOB job = { .broken_pipe = "PIPE\nHUP\n" };
	bool interactive = request->setup.terminal && !request->name;

	int r = 0;
	if (interactive)
		r = terminal_require(call, "leave out -t, or add --detach NAME");
	if (r == 0)
		r = local_job_make(call, mountpoint, "commands", request->name, &job);
	if (r == 0)
		r = setup_write(call, &request->setup, &job);
	if (r < 0)
		return r;
	if (interactive)
		return terminal_attend(call, &job, script);
	if (request->name)
		return run_detached(call, &job, script);
	return run_attended(call, &job, script);
}

int command_run(struct call *call, const char *mountpoint, int argc, char **argv)
{
	struct request request = { 0 };
	AUTO_BUF script = { 0 };

	int r = parse_options(call, argc, argv, &request);
	if (r == 0) {
		write_script(&script, argv + optind, request.exact);
		r = run_script(call, mountpoint, &request, &script);
	}
	setup_free(&request.setup);
	return job_exit_code(call, r);
}
