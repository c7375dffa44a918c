#include "supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <e2bfs/base/localfs.h>

#include "../premises.h"
#include "intake.h"
#include "shell.h"
#include "spool.h"

#define PIECE (128UL << 10)
/* More than a pipe holds. */
#define LONGEST_DRAIN (2UL << 20)
#define FREE_STEP (1UL << 20)
#define EXIT_NOT_RUN 125

struct pump {
	int source, log;
	uint64_t written, freed;
};

struct supervisor {
	char *spool;
	uint64_t run, input;
	int alive, record, orders, signals;
	int terminal; /* Its master, which the first pump owns. */
	struct pump pumps[COMMAND_LOGS];
	struct intake intake;
	struct shell shell;
	const char *problem;
	bool ended;
};

void wire_brief(struct wire *wire, struct brief *brief)
{
	wire_path(wire, &brief->spool);
	WIRE_NUMBER(wire, brief->open_files, UINT64_MAX);
	wire_command_start(wire, &brief->start);
}

static void shut(int *fd)
{
	closep(fd);
	*fd = -1;
}

/* The working directory is the run's. */
static int create(const char *name, int flags)
{
	int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);

	return fd < 0 ? -errno : fd;
}

static int write_file(const char *name, const char *bytes, size_t length)
{
	AUTO_CLOSE int fd = create(name, 0);

	return fd < 0 ? fd : write_all(fd, bytes, length);
}

/* Over blanks that are already there, if it is not the first. */
static int write_line(const char *name, const char *text)
{
	AUTO_FREE char *line = xasprintf("%-*s", RECORD_SIZE, text);

	return write_file(name, line, RECORD_SIZE);
}

static int resize(struct supervisor *supervisor, struct terminal_size size)
{
	AUTO_FREE char *text = xasprintf("%u %u\n", size.columns, size.rows);

	if (ioctl(supervisor->terminal, TIOCSWINSZ,
		  &(struct winsize){ .ws_col = size.columns, .ws_row = size.rows }) < 0)
		return -errno;
	return write_line("terminal", text);
}

static int enter_new_run(const struct supervisor *supervisor)
{
	static const char *const others[] = { "commands", "inputs" };
	AUTO_FREE char *path = xasprintf(RUN_FORMAT, supervisor->spool, supervisor->run);
	int r = 0;

	for (size_t i = 0; i < COUNT_OF(others) && r == 0; i++) {
		AUTO_FREE char *other = xasprintf("%s/%s", supervisor->spool, others[i]);
		r = make_private(other);
	}
	if (r == 0)
		r = make_private(path);
	return r == 0 && chdir(path) < 0 ? -errno : r;
}

static int make_files(struct supervisor *supervisor, struct wire_bytes inputs)
{
	if (mkfifo("alive", 0600) < 0 ||
	    (supervisor->alive = open("alive", O_RDWR | O_CLOEXEC)) < 0)
		return -errno;
	for (size_t i = 0; i < COMMAND_LOGS; i++)
		if ((supervisor->pumps[i].log = create(command_log_file(i), O_APPEND)) < 0)
			return supervisor->pumps[i].log;
	/* By this lock, others know that the logs may grow. */
	flock(supervisor->pumps[COMMAND_STDOUT].log, LOCK_EX);

	if ((supervisor->orders = orders_open(supervisor->spool, supervisor->run)) < 0)
		return supervisor->orders;
	if ((supervisor->record = create("record", 0)) < 0)
		return supervisor->record;
	if (supervisor->input) {
		AUTO_FREE char *path = input_path(supervisor->spool, supervisor->input);
		if ((supervisor->intake.stored = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) <
		    0)
			return -errno;
	}

	int r = write_line("record", "");
	if (r == 0)
		r = write_line("session", "");
	if (r < 0)
		return r;
	return write_file("inputs", inputs.data, inputs.length);
}

/* The other end stays open here too, or the master would hang up whenever the command closed it. */
static int make_terminal(struct supervisor *supervisor, struct terminal_size size)
{
	struct termios settings;
	int master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

	if (master < 0 || unlockpt(master) < 0 || !(supervisor->shell.terminal = ptsname(master)))
		return -ENOTTY;

	int slave = open(supervisor->shell.terminal, O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (slave < 0 || tcgetattr(slave, &settings) < 0)
		return -ENOTTY;
	settings.c_iflag |= IUTF8;
	tcsetattr(slave, TCSANOW, &settings);

	supervisor->terminal = supervisor->pumps[COMMAND_STDOUT].source = master;
	supervisor->intake.sink = fcntl(master, F_DUPFD_CLOEXEC, 0);
	supervisor->intake.is_terminal = true;
	return resize(supervisor, size);
}

/* The command writes to pipes, since opening /dev/stderr again would truncate a file. */
static int make_pipes(struct supervisor *supervisor)
{
	int *theirs = supervisor->shell.descriptors, ends[2];

	for (size_t i = 0; i < COMMAND_LOGS; i++) {
		if (pipe2(ends, O_CLOEXEC) < 0)
			return -errno;
		fcntl(ends[0], F_SETFL, O_NONBLOCK);
		supervisor->pumps[i].source = ends[0];
		theirs[STDOUT_FILENO + i] = ends[1];
	}
	if (!supervisor->input) {
		theirs[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC);
		return 0;
	}
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	theirs[STDIN_FILENO] = ends[0];
	supervisor->intake.sink = ends[1];
	return 0;
}

static void free_old_output(struct pump *pump)
{
	if (pump->written < pump->freed + 2 * TERMINAL_HISTORY + FREE_STEP)
		return;
	pump->freed = pump->written - 2 * TERMINAL_HISTORY;
	fallocate(pump->log, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)pump->freed);
}

/* Returns the count. Once the run has been removed, its logs must not go on filling the disk. */
static size_t pump_some(struct supervisor *supervisor, struct pump *pump)
{
	static char buffer[PIECE];
	ssize_t length = read(pump->source, buffer, sizeof(buffer));
	int r = 0;

	if (length > 0 && access("record", F_OK) == 0)
		r = write_all(pump->log, buffer, length);
	if (r < 0)
		supervisor->problem = strerror(-r);
	if (r < 0 && supervisor->intake.is_terminal)
		intake_close(&supervisor->intake);
	if (r < 0 || length == 0 || (length < 0 && errno != EAGAIN))
		shut(&pump->source);
	if (r < 0 || length <= 0)
		return 0;

	pump->written += length;
	if (supervisor->intake.is_terminal)
		free_old_output(pump);
	return length;
}

static bool has_sources(const struct supervisor *supervisor)
{
	return supervisor->pumps[COMMAND_STDOUT].source >= 0 ||
	       supervisor->pumps[COMMAND_STDERR].source >= 0;
}

/* A child in the background may hold a pipe, so there need be no end to wait for. */
static void drain(struct supervisor *supervisor, struct pump *pump)
{
	for (size_t total = 0, count = 1; count && total < LONGEST_DRAIN; total += count)
		count = pump_some(supervisor, pump);
	if (supervisor->intake.is_terminal)
		shut(&pump->source);
}

static void record_end(struct supervisor *supervisor, int exit_code)
{
	AUTO_FREE char *input = input_path(supervisor->spool, supervisor->input);

	for (size_t i = 0; i < COMMAND_LOGS; i++)
		drain(supervisor, &supervisor->pumps[i]);
	if (!has_sources(supervisor))
		flock(supervisor->pumps[COMMAND_STDOUT].log, LOCK_UN);
	intake_close(&supervisor->intake);
	unlink(input);

	dprintf(supervisor->record, "%d %s\n", exit_code, supervisor->problem ?: "");
	shut(&supervisor->alive);
	supervisor->ended = true;
}

static void reap(struct supervisor *supervisor)
{
	struct signalfd_siginfo signal;
	int status;

	if (read(supervisor->signals, &signal, sizeof(signal)) < 0 ||
	    waitpid(supervisor->shell.pid, &status, WNOHANG) <= 0)
		return;
	if (WIFEXITED(status) && !shell_reached_script(&supervisor->shell))
		supervisor->problem = PROBLEM_PROFILE;
	record_end(supervisor, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static int64_t obey(void *context, const struct order *order)
{
	struct supervisor *supervisor = context;
	const struct command_signal signal = { supervisor->run, order->id, order->signal };

	if (order->kind == ORDER_SIGNAL)
		return run_signal(supervisor->spool, &signal);
	if (order->kind != ORDER_RESIZE)
		return intake_obey(&supervisor->intake, order);
	if (!supervisor->intake.is_terminal)
		return -ENOTTY;
	return supervisor->intake.sink < 0 ? -EPIPE : resize(supervisor, order->size);
}

static void attend(struct supervisor *supervisor)
{
	enum {
		SIGNALS = COMMAND_LOGS,
		ORDERS,
		SINK,
		COUNT
	};
	struct intake *intake = &supervisor->intake;

	intake_advance(intake);
	while (!supervisor->ended || has_sources(supervisor)) {
		struct pollfd ready[COUNT] = {
			[SIGNALS] = { supervisor->signals, POLLIN },
			[ORDERS] = { supervisor->orders, POLLIN },
			[SINK] = { intake_has_more(intake) ? intake->sink : -1, POLLOUT },
		};
		for (size_t i = 0; i < COMMAND_LOGS; i++)
			ready[i] = (struct pollfd){ supervisor->pumps[i].source, POLLIN };

		poll(ready, COUNT, -1);
		for (size_t i = 0; i < COMMAND_LOGS; i++)
			if (ready[i].revents)
				pump_some(supervisor, &supervisor->pumps[i]);
		if (ready[SINK].revents)
			intake_advance(intake);
		if (ready[SIGNALS].revents)
			reap(supervisor);
		if (ready[ORDERS].revents)
			orders_take(supervisor->orders, obey, supervisor);
	}
}

static bool can_enter(const char *directory)
{
	struct stat status;

	return stat(directory, &status) == 0 && S_ISDIR(status.st_mode) &&
	       access(directory, X_OK) == 0;
}

static int set_slot(const struct command_start *start, uint64_t number)
{
	return pwrite_all(SUPERVISOR_SLOTS, &number, sizeof(number),
			  (off_t)(start->slot * sizeof(number)));
}

static int launch(struct supervisor *supervisor, const struct command_start *start)
{
	struct shell *shell = &supervisor->shell;

	int r = set_slot(start, start->number);
	if (r < 0)
		return r;
	if (!can_enter(shell->directory)) {
		supervisor->problem = PROBLEM_CWD;
	} else if ((r = shell_start(shell)) == 0) {
		AUTO_FREE char *pid = xasprintf("%d\n", shell->pid);
		write_line("session", pid);
	} else {
		set_slot(start, start->number - 1);
		return r;
	}

	for (size_t i = 0; i < COUNT_OF(shell->descriptors); i++)
		shut(&shell->descriptors[i]);
	if (supervisor->problem)
		record_end(supervisor, EXIT_NOT_RUN);
	return 0;
}

/* Gives the part of the body that is kept in the spool. */
static struct wire_bytes read_fields(struct wire *body, struct shell *shell)
{
	const char *start = body->at, *as_written;

	wire_text(body, &shell->script, SIZE_MAX);
	wire_text(body, &as_written, SIZE_MAX); /* cwd */
	wire_text(body, &as_written, SIZE_MAX); /* env */
	wire_text(body, &shell->directory, SIZE_MAX);
	wire_require(body, body->end[-1] == '\0');
	shell->variables = body->at;
	shell->variables_end = body->end;
	return (struct wire_bytes){ start, body->at - start };
}

static int begin(struct supervisor *supervisor, struct wire *wire)
{
	struct rlimit files;
	struct brief brief;

	wire_brief(wire, &brief);
	struct wire_bytes inputs = read_fields(wire, &supervisor->shell);
	if (wire->broken)
		return -EPROTO;

	const struct command_start *start = &brief.start;
	supervisor->spool = xstrdup(brief.spool);
	supervisor->run = start->run;
	supervisor->input = start->input;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ brief.open_files, files.rlim_max });

	int r = enter_new_run(supervisor);
	if (r == 0)
		r = make_files(supervisor, inputs);
	if (r == 0 && start->terminal.columns)
		r = make_terminal(supervisor, start->terminal);
	else if (r == 0)
		r = make_pipes(supervisor);
	if (r == 0)
		r = name_give(supervisor->spool, start->name, start->run);
	if (r == 0)
		r = launch(supervisor, start);
	if (r == 0)
		return 0;

	shut(&supervisor->alive);
	if (run_named(supervisor->spool, start->name) == start->run)
		name_give(supervisor->spool, start->name, 0);
	run_remove(supervisor->spool, start->run);
	return r;
}

/* Only KILL ends it: a command's `kill $PPID` or `killall` is not meant for this process. */
static int block_signals(void)
{
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

static int begin_from_brief(struct supervisor *supervisor)
{
	off_t length = lseek(SUPERVISOR_BRIEF, 0, SEEK_END);
	void *bytes = mmap(NULL, length, PROT_READ, MAP_PRIVATE, SUPERVISOR_BRIEF, 0);

	if (bytes == MAP_FAILED || supervisor->signals < 0)
		return -errno;

	struct wire wire = wire_reader(bytes, length);
	int r = begin(supervisor, &wire);
	clearenv(); /* It may point into the brief. */
	munmap(bytes, length);
	return r;
}

int supervise(void)
{
	static struct supervisor supervisor = {
		.alive = -1,
		.pumps = { { .source = -1 }, { .source = -1 } },
		.intake = { .sink = -1, .stored = -1 },
		.shell.descriptors = { -1, -1, -1 },
	};

	umask(077);
	supervisor.signals = block_signals();

	int verdict = begin_from_brief(&supervisor);
	write_all(SUPERVISOR_VERDICT, &verdict, sizeof(verdict));
	for (int fd = 0; fd < SUPERVISOR_DESCRIPTORS; fd++)
		close(fd);
	if (verdict < 0)
		return EXIT_FAILURE;
	attend(&supervisor);
	return EXIT_SUCCESS;
}

int discard_input(void)
{
	static char buffer[PIECE];

	while (read(STDIN_FILENO, buffer, sizeof(buffer)) > 0)
		continue;
	return EXIT_SUCCESS;
}
