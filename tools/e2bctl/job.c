#include "job.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/wire/commands.h>

#define COPY_SIZE (1UL << 20)
/* The third signal is passed on as KILL. The fourth ends e2bctl, in case the link is down. */
#define SIGNALS_BEFORE_KILL 2
/* From the thread that waits for the job to the one that waits for signals. */
#define SIGNAL_DONE SIGRTMIN

void local_job_free(struct local_job *job)
{
	free(job->path);
	free(job->sandbox);
	free(job->working_directory);
}

char *local_job_path_inside(const struct local_job *job, const char *path)
{
	AUTO_FREE char *files = xasprintf("%s/files", job->sandbox);

	if (!path_is_within(path, files))
		return NULL;
	return xstrdup(streq(path, files) ? "/" : path + strlen(files));
}

static int locate(struct call *call, const char *mountpoint, const char *kind, const char *name,
		  struct local_job *job)
{
	AUTO_FREE char *here = getcwd(NULL, 0) ?: xstrdup("/");
	/* By our pid in it, the mount knows that it need not look for the name in the sandbox. */
	AUTO_FREE char *made_up = xasprintf("e2bctl-%d-%012" PRIx64, getpid(), random_u64() >> 16);

	if (name && (!*name || strchr(name, '/') || streq(name, ".") || streq(name, "..")))
		return fail(call, -EINVAL,
			    "a job's name must be that of a directory, with no slash");
	job->sandbox = sandbox_around(mountpoint);
	job->working_directory = local_job_path_inside(job, here);
	job->path = xasprintf("%s/%s/%s", job->sandbox, kind, name ?: made_up);
	job->is_named = name;
	return 0;
}

const char *cause_of(int error)
{
	switch (-error) {
	case ENOTCONN:
	case ECONNABORTED:
		return "e2bfs has died: mount it again, or run e2bctl unmount";
	case ENODEV:
		return "the sandbox is gone: it was killed, or its time ended, so mount another";
	case EHOSTDOWN:
		return "the sandbox is paused: `e2bctl resume` resumes it";
	case EHOSTUNREACH:
		return "the link is down: check the network, and try again";
	default:
		return strerror(-error);
	}
}

int explain_jobs_failure(struct call *call, int error, const char *sandbox, const char *kind)
{
	if (error == -ENOENT)
		return fail(call, error,
			    "%s has no %s/: change to a directory in sandboxes/ID first", sandbox,
			    kind);
	if (error == -EHOSTDOWN)
		return fail(call, error, "the sandbox is paused: write resume to %s/state",
			    sandbox);
	if (error == -ENODEV)
		return fail(call, error, "%s", cause_of(error));
	return fail(call, error, "cannot use %s/%s: %s", sandbox, kind, cause_of(error));
}

int local_job_make(struct call *call, const char *mountpoint, const char *kind, const char *name,
		   struct local_job *job)
{
	int r = locate(call, mountpoint, kind, name, job);

	if (r < 0 || mkdir(job->path, 0700) == 0)
		return r;
	if (name && errno == EINVAL && starts_with(name, "pid-"))
		return fail(call, -EINVAL,
			    "names like %s are for the commands of others: choose another", name);
	if (!name || errno != EEXIST)
		return explain_jobs_failure(call, -errno, job->sandbox, kind);
	/* Before any of its inputs is overwritten. */
	if (local_job_has_status(job, "running"))
		return fail(call, -EBUSY,
			    "%s is still running: wait for it, or choose another name", job->path);
	return 0;
}

int local_job_find(struct call *call, const char *mountpoint, const char *kind, const char *name,
		   struct local_job *job)
{
	int r = locate(call, mountpoint, kind, name, job);

	if (r < 0 || access(job->path, F_OK) == 0)
		return r;

	r = -errno;
	AUTO_FREE char *directory = xasprintf("%s/%s", job->sandbox, kind);
	if (r == -ENOENT && access(directory, F_OK) == 0)
		return fail(call, r, "there is no job \"%s\": `e2bctl jobs` lists them", name);
	return explain_jobs_failure(call, r, job->sandbox, kind);
}

int local_job_write(struct call *call, const struct local_job *job, const char *file,
		    const char *text, size_t length)
{
	int fd = open_in_mount(call, job->path, file, O_WRONLY | O_CREAT | O_TRUNC);

	if (fd < 0)
		return fd;

	int r = write_all(fd, text, length);
	if (close(fd) < 0 && r == 0)
		r = -errno;
	return r < 0 ? fail(call, r, "cannot write %s/%s: %s", job->path, file, cause_of(r)) : 0;
}

int local_job_read(struct call *call, const struct local_job *job, const char *file,
		   struct buf *text)
{
	buf_truncate(text, 0);
	return read_in_mount(call, job->path, file, text);
}

bool local_job_has_status(const struct local_job *job, const char *word)
{
	AUTO_BUF status = { 0 };

	return local_job_read(&(struct call){ 0 }, job, "status", &status) == 0 &&
	       starts_with(buf_text(&status), word);
}

off_t local_job_output_size(const struct local_job *job)
{
	AUTO_FREE char *path = xasprintf("%s/stdout", job->path);
	struct stat status;

	return stat(path, &status) == 0 ? status.st_size : 0;
}

void local_job_remove(const struct local_job *job)
{
	if (rmdir(job->path) < 0)
		log_warning("cannot remove %s: %m", job->path);
}

int copy_stream(int from, int to)
{
	AUTO_FREE char *buffer = xmalloc(COPY_SIZE);

	for (;;) {
		ssize_t length = read(from, buffer, COPY_SIZE);
		if (length <= 0)
			return length < 0 ? -errno : 0;

		int r = write_all(to, buffer, length);
		if (r < 0)
			return r;
	}
}

int local_job_copy_log(const struct local_job *job, int from, int to)
{
	int r, gaps = 0;

	while ((r = copy_stream(from, to)) == -ENODATA) {
		off_t at = lseek(from, 0, SEEK_CUR), size = local_job_output_size(job);
		off_t kept = size - (off_t)(TERMINAL_HISTORY - COPY_SIZE);

		/* The sandbox may be further on than the mount has heard. */
		if (lseek(from, kept > at ? kept : size, SEEK_SET) <= at)
			break;
		dprintf(STDERR_FILENO, "e2bctl: some of the output is no longer kept\r\n");
		gaps++;
	}
	return r < 0 ? r : gaps;
}

/* Giving up would end the input early, as if it were whole. */
bool local_job_feed(int fd, const char *bytes, size_t length, void (*on_setback)(int error))
{
	while (length) {
		ssize_t written = write(fd, bytes, length);
		if (written < 0 && errno == EPIPE)
			return false;
		if (written < 0 && on_setback)
			on_setback(-errno);
		if (written < 0)
			call_sleep(&(struct call){ 0 }, OUTAGE_POLL_SECONDS);
		bytes += MAX(written, 0);
		length -= MAX(written, 0);
	}
	return true;
}

int local_job_report(struct call *call, const struct local_job *job)
{
	AUTO_BUF code = { 0 };
	AUTO_BUF status = { 0 };
	AUTO_BUF error = { 0 };

	int r = local_job_read(call, job, "wait", &code);
	if (r == 0)
		r = local_job_read(call, job, "status", &status);
	if (r == 0)
		r = local_job_read(call, job, "error", &error);
	if (r < 0)
		return r;

	/* The mount has made it safe for a terminal. */
	fprintf(stderr, "%s%s", starts_with(buf_text(&status), "failed") ? "e2bctl: " : "",
		buf_text(&error));
	return (int)strtol(buf_text(&code), NULL, 10);
}

int job_exit_code(const struct call *call, int result)
{
	if (result < 0)
		log_error("%s", call_cause(call, result));
	return result < 0 ? EXIT_JOB_FAILED : result;
}

struct attendance {
	const struct local_job *job;
	pthread_t main_thread;
	atomic_int outputs_left;
	_Atomic(const char *) signal;
	atomic_bool lost_output;
};

struct output {
	struct attendance *attendance;
	const char *file;
	int fd;
};

static void send_signal(const struct local_job *job, const char *name)
{
	struct call call = { 0 };

	int r = local_job_write(&call, job, "signal", name, strlen(name));
	if (r < 0 && r != -ESRCH)
		log_warning("%s", call.why);
}

static void pass_signal(void *context)
{
	struct attendance *attendance = context;

	send_signal(attendance->job, attendance->signal);
}

static void pass_output(void *context)
{
	const struct output *output = context;
	struct attendance *attendance = output->attendance;
	const struct local_job *job = attendance->job;
	struct call call = { 0 };
	AUTO_BUF code = { 0 };
	AUTO_CLOSE int fd = open_in_mount(&call, job->path, output->file, O_RDONLY);

	int r = fd < 0 ? fd : copy_stream(fd, output->fd);
	if (r < 0 && r != -EPIPE) {
		log_error("cannot pass on %s/%s: %s", job->path, output->file, cause_of(r));
		attendance->lost_output = true;
	}
	if (r < 0) {
		send_signal(job, job->broken_pipe);
		local_job_read(&call, job, "wait", &code);
	}
	if (--attendance->outputs_left == 0)
		pthread_kill(attendance->main_thread, SIGNAL_DONE);
}

sigset_t signals_that_end(void)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < COUNT_OF(signals); i++) {
		struct sigaction action;
		if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&set, signals[i]);
	}
	return set;
}

static void pass_signals(struct attendance *attendance, struct workers *workers,
			 const sigset_t *signals)
{
	int signal;

	for (int count = 0; sigwait(signals, &signal) == 0 && signal != SIGNAL_DONE; count++) {
		if (count > SIGNALS_BEFORE_KILL) {
			log_warning("leaving %s behind", attendance->job->path);
			_exit(128 + signal);
		}
		attendance->signal = count < SIGNALS_BEFORE_KILL ? sigabbrev_np(signal) : "KILL";
		workers_run(workers, pass_signal, attendance);
	}
}

int local_job_attend(struct call *call, const struct local_job *job, const char *trigger,
		     const struct buf *text)
{
	struct attendance attendance = { job, pthread_self(), .outputs_left = 2 };
	struct output outputs[] = {
		{ &attendance, "stdout.follow", STDOUT_FILENO },
		{ &attendance, "stderr.follow", STDERR_FILENO },
	};
	sigset_t signals = signals_that_end(), before;

	sigaddset(&signals, SIGNAL_DONE);
	pthread_sigmask(SIG_BLOCK, &signals, &before);
	int r = local_job_write(call, job, trigger, buf_text(text), text->length);
	if (r == 0) {
		struct workers *workers = workers_new();
		workers_run(workers, pass_output, &outputs[0]);
		workers_run(workers, pass_output, &outputs[1]);
		pass_signals(&attendance, workers, &signals);
		workers_free(workers);
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);

	if (r == 0)
		r = local_job_report(call, job);
	return r >= 0 && attendance.lost_output ? EXIT_JOB_FAILED : r;
}
