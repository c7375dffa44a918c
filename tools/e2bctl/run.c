/* e2bctl run: a command in the sandbox, as if it ran here. */
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "job.h"

#define INPUT_SIZE (256UL << 10)
#define POLL_SECONDS 0.01
#define OUTAGE_POLL_SECONDS 0.5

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

/* Giving up would end the input early, as if it were whole. So only the command's end stops it. */
static bool write_input(int fd, const char *bytes, size_t length)
{
	struct call call = { 0 };

	while (length) {
		ssize_t written = write(fd, bytes, length);
		if (written < 0 && errno == EPIPE)
			return false;
		if (written < 0) {
			call_sleep(&call, OUTAGE_POLL_SECONDS);
			continue;
		}
		bytes += written;
		length -= written;
	}
	return true;
}

static void *pass_input(void *descriptor)
{
	static char buffer[INPUT_SIZE];
	AUTO_CLOSE int fd = *(int *)descriptor;
	ssize_t length;

	do
		length = read(STDIN_FILENO, buffer, sizeof(buffer));
	while (length > 0 && write_input(fd, buffer, length));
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

static int set_directory(struct call *call, const struct local_job *job)
{
	/* The slash keeps any blanks at the end of the name. */
	AUTO_FREE char *cwd = xasprintf("%s/\n", job->working_directory ?: "~");

	return local_job_write(call, job, "cwd", cwd, strlen(cwd));
}

static int run_attended(struct call *call, const struct local_job *job, const struct buf *script)
{
	int r = set_directory(call, job)
			?: (has_input() ? start_input(call, job) : 0)
			?: local_job_attend(call, job, "cmd", script);

	local_job_remove(job);
	return r;
}

/* Returns once the command no longer needs this mount. */
static int run_detached(struct call *call, const struct local_job *job, const struct buf *script)
{
	AUTO_BUF status = { 0 };
	AUTO_BUF pid = { 0 };

	int r = set_directory(call, job)
			?: local_job_write(call, job, "cmd", script->data, script->length);
	while (r == 0) {
		r = local_job_read(call, job, "status", &status)
			    ?: local_job_read(call, job, "pid", &pid);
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

int command_run(struct call *call, const char *mountpoint, int argc, char **argv)
{
	static const struct option options[] = { { "detach", required_argument, NULL, 'd' },
						 { 0 } };
	/* Python and Node ignore PIPE, and count on a failed write that would never come. */
	AUTO_LOCAL_JOB job = { .broken_pipe = "PIPE\nHUP\n" };
	AUTO_BUF script = { 0 };
	const char *name = NULL;

	for (int option; (option = getopt_long(argc, argv, "+d:", options, NULL)) != -1;) {
		if (option != 'd')
			return usage_error();
		name = optarg;
	}
	if (optind == argc)
		return usage_error();
	for (int i = optind; i < argc; i++)
		buf_printf(&script, "%s%c", argv[i], i + 1 < argc ? ' ' : '\n');

	int r = local_job_make(call, mountpoint, "commands", name, &job);
	if (r == 0)
		r = name ? run_detached(call, &job, &script) : run_attended(call, &job, &script);
	return job_exit_code(call, r);
}
