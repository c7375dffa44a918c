/* The main thread reads keys and signals, and never touches the mount while the terminal is raw: so
 * the user can leave even if the link is dead. One thread sends, and another shows the output. */
#include "terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "replay.h"

#define USUAL_COLUMNS 80
#define USUAL_ROWS 24
#define MOST_WAITING (16UL << 20)
#define HANG_UP_SECONDS 2.0
/* From the thread that shows the output. */
#define SIGNAL_DONE SIGRTMIN

#define ESCAPE '~'
#define ESCAPE_LEAVE '.'

/* What a program that is left half way may have turned on: another screen, a hidden cursor, the
 * mouse, focus reports, bracketed paste, other keys and colours. */
#define PLAIN_MODES "\033[?1047l\033[?25h\033[?1000;1002;1003;1004;1006;2004;1l\033>\033[m"

enum ending {
	NOT_ENDED,
	ENDED_THERE, /* Or the output can no longer be shown. */
	ENDED_BY_USER,
};

/* The other threads may outlive the caller's frame, so there is one of these, which owns all. */
static struct session {
	struct local_job job;
	bool joins;
	int input;
	pthread_t main_thread;
	struct termios cooked;
	bool at_line_start, escaped;
	int signal; /* By which it was told to end. */
	atomic_int output_result;
	int explained; /* The setback that the user knows of. Only the sender uses it. */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct buf keys;
	bool resized, hung_up;
} session = { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };

int terminal_require(struct call *call, const char *advice)
{
	if (isatty(STDIN_FILENO))
		return 0;
	return fail(call, -ENOTTY, "the input is not a terminal: %s", advice);
}

int terminal_write_size(struct call *call, const struct local_job *job, unsigned more_rows)
{
	struct winsize size = { 0 };

	ioctl(STDIN_FILENO, TIOCGWINSZ, &size);

	AUTO_FREE char *text = xasprintf("%u %u\n", size.ws_col ?: USUAL_COLUMNS,
					 (size.ws_row ?: USUAL_ROWS) + more_rows);
	return local_job_write(call, job, "terminal", text, strlen(text));
}

static const char *cause_of_wait(int error)
{
	if (error == -EHOSTDOWN)
		return "the sandbox is paused, so keys wait for `e2bctl resume`";
	if (error == -EHOSTUNREACH)
		return "the link is down, so keys wait until it is back";
	return NULL;
}

static void explain_setback(int error)
{
	if (error != session.explained && cause_of_wait(error))
		dprintf(STDERR_FILENO, "\r\ne2bctl: %s; after Enter, ~. leaves\r\n",
			cause_of_wait(error));
	session.explained = error;
}

static void send_size(struct call *call)
{
	for (int r; cause_of_wait(r = terminal_write_size(call, &session.job, 0));) {
		explain_setback(r);
		call_sleep(call, OUTAGE_POLL_SECONDS);
	}
}

static void send_keys(void *unused)
{
	struct call call = { 0 };

	/* A change of size is what has a program draw its screen again. */
	if (session.joins)
		terminal_write_size(&call, &session.job, 1);

	LOCKED(&session.lock);
	for (;;) {
		while (!session.keys.length && !session.resized)
			pthread_cond_wait(&session.changed, &session.lock);

		AUTO_BUF keys = session.keys;
		bool resized = session.resized;
		session.keys = (struct buf){ 0 };
		session.resized = false;

		UNLOCKED(&session.lock);
		if (resized)
			send_size(&call);
		local_job_feed(session.input, keys.data, keys.length, explain_setback);
		session.explained = 0;
	}
}

/* Returns how many gaps it had. */
static int copy_output(void)
{
	struct call call = { 0 };
	AUTO_CLOSE int fd = open_in_mount(&call, session.job.path, "stdout.follow", O_RDONLY);

	int r = fd < 0 ? fd : 0;
	if (r == 0 && session.joins)
		r = replay_recent(&session.job, fd);
	if (r < 0 && r != -ENODATA)
		return r;

	/* What had gone before we joined was never ours to show. */
	bool starts_in_gap = r == -ENODATA;
	r = local_job_copy_log(&session.job, fd, STDOUT_FILENO);
	return r > 0 ? r - starts_in_gap : r;
}

static void show_output(void *unused)
{
	session.output_result = copy_output();
	pthread_kill(session.main_thread, SIGNAL_DONE);
}

static void make_raw(void)
{
	struct termios raw = session.cooked;

	cfmakeraw(&raw);
	tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

static void restore(bool half_way)
{
	if (half_way && isatty(STDOUT_FILENO))
		write_all(STDOUT_FILENO, PLAIN_MODES "\r\n", strlen(PLAIN_MODES "\r\n"));
	tcsetattr(STDIN_FILENO, TCSANOW, &session.cooked);
}

static void queue(const char *keys, size_t length, bool resized)
{
	LOCKED(&session.lock);
	buf_add(&session.keys, keys, length);
	session.resized |= resized;
	pthread_cond_broadcast(&session.changed);
}

/* As in ssh, an escape counts only at the start of a line. */
static enum ending take_key(char key, struct buf *passed)
{
	bool escaped = session.escaped;

	session.escaped = !escaped && session.at_line_start && key == ESCAPE;
	if (session.escaped)
		return NOT_ENDED;
	if (escaped && key == ESCAPE_LEAVE)
		return ENDED_BY_USER;
	if (escaped && key != ESCAPE)
		buf_putc(passed, ESCAPE);
	buf_putc(passed, key);
	session.at_line_start = key == '\r' || key == '\n';
	return NOT_ENDED;
}

static enum ending read_keys(void)
{
	enum ending ending = NOT_ENDED;
	AUTO_BUF passed = { 0 };
	char keys[4096];

	ssize_t length = read(STDIN_FILENO, keys, sizeof(keys));
	if (length < 0 && errno == EAGAIN)
		return NOT_ENDED;
	if (length <= 0) {
		session.signal = SIGHUP;
		return ENDED_BY_USER;
	}
	for (ssize_t i = 0; i < length && ending == NOT_ENDED; i++)
		ending = take_key(keys[i], &passed);
	queue(buf_text(&passed), passed.length, false);
	return ending;
}

static enum ending read_signal(int signals)
{
	struct signalfd_siginfo information;

	if (read(signals, &information, sizeof(information)) < 0)
		return NOT_ENDED;

	int signal = (int)information.ssi_signo;
	if (signal == SIGNAL_DONE)
		return ENDED_THERE;
	if (signal == SIGWINCH)
		queue("", 0, true);
	else if (signal != SIGTSTP) /* A thread that waits in the mount cannot be stopped. */
		session.signal = signal;
	return session.signal ? ENDED_BY_USER : NOT_ENDED;
}

static bool has_room(void)
{
	LOCKED(&session.lock);
	return session.keys.length < MOST_WAITING;
}

static enum ending relay(int signals)
{
	enum ending ending = NOT_ENDED;

	session.at_line_start = true;
	while (ending == NOT_ENDED) {
		bool reads = has_room();
		struct pollfd ready[] = { { signals, POLLIN },
					  { reads ? STDIN_FILENO : -1, POLLIN } };

		poll(ready, COUNT_OF(ready), reads ? -1 : (int)(CALL_POLL_INTERVAL * 1000));
		if (ready[0].revents)
			ending = read_signal(signals);
		else if (ready[1].revents)
			ending = read_keys();
	}
	return ending;
}

static void hang_up(void *unused)
{
	struct call call = { 0 };
	AUTO_BUF code = { 0 };

	local_job_write(&call, &session.job, "signal", "HUP\n", strlen("HUP\n"));
	if (local_job_read(&call, &session.job, "wait", &code) < 0 || rmdir(session.job.path) < 0)
		return;

	LOCKED(&session.lock);
	session.hung_up = true;
	pthread_cond_broadcast(&session.changed);
}

static bool try_to_hang_up(struct workers *workers)
{
	double give_up = monotonic_now() + HANG_UP_SECONDS;

	workers_run(workers, hang_up, NULL);
	LOCKED(&session.lock);
	while (!session.hung_up && monotonic_now() < give_up)
		cond_wait_for(&session.changed, &session.lock, give_up - monotonic_now());
	return session.hung_up;
}

/* At once, since the other threads may be waiting in the mount. */
static _Noreturn void leave(struct workers *workers)
{
	if (session.job.is_named || !try_to_hang_up(workers))
		log_warning("it goes on in the sandbox: `e2bctl shell %s` joins it again",
			    basename(session.job.path));
	if (session.signal)
		_exit(128 + session.signal);
	_exit(session.job.is_named ? 0 : 128 + SIGHUP);
}

static int block_signals(void)
{
	static const int others[] = { SIGALRM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH };
	sigset_t signals = signals_that_end();

	sigaddset(&signals, SIGNAL_DONE);
	for (size_t i = 0; i < COUNT_OF(others); i++)
		sigaddset(&signals, others[i]);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* The input of a job that is not running would wait on the sandbox's disk for the next run. So it
 * is opened before the start, or else seen to be the running one's. */
static int connect_input(struct call *call, const struct local_job *job, const struct buf *script)
{
	session.input = open_in_mount(call, job->path, "stdin", O_WRONLY);
	if (session.input < 0)
		return session.input;
	if (script)
		return local_job_write(call, job, "cmd", buf_text(script), script->length);
	if (local_job_has_status(job, "running"))
		return 0;
	return fail(call, -ESRCH, "%s has just ended", job->path);
}

int terminal_attend(struct call *call, const struct local_job *job, const struct buf *script)
{
	static struct workers *workers;

	session.job = (struct local_job){ .path = xstrdup(job->path), .is_named = job->is_named };
	session.joins = session.resized = !script;
	session.main_thread = pthread_self();
	tcgetattr(STDIN_FILENO, &session.cooked);

	AUTO_CLOSE int signals = block_signals();
	int r;
	if (signals < 0)
		r = -errno;
	else
		r = connect_input(call, job, script);
	if (r < 0)
		return r;

	make_raw();
	workers = workers_new();
	workers_run(workers, send_keys, NULL);
	workers_run(workers, show_output, NULL);
	enum ending ending = relay(signals);
	r = ending == ENDED_THERE ? session.output_result : 0;
	restore(ending == ENDED_BY_USER || r < 0);

	if (r == -EPIPE)
		session.signal = SIGPIPE;
	if (ending == ENDED_BY_USER || r == -EPIPE)
		leave(workers);
	if (r < 0)
		return fail(call, r,
			    "cannot show the output of %s (%s): it may go on in the sandbox",
			    job->path, strerror(-r));

	r = local_job_report(call, job);
	if (!job->is_named)
		local_job_remove(job);
	if (r >= 0 && session.output_result > 0)
		return fail(
			call, -ENODATA,
			"the command exited with %d, but some of its output was lost: for all of "
			"it, use `e2bctl run` without -t",
			r);
	return r;
}
