#include "spool.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#include "../premises.h"
#include "processes.h"

#define LINK_PREFIX "../runs/"
#define ID_LENGTH 16

char *run_path(const char *spool, uint64_t run, const char *file)
{
	return xasprintf(RUN_FORMAT "/%s", spool, run, file);
}

char *input_path(const char *spool, uint64_t input)
{
	return xasprintf("%s/inputs/" ID_FORMAT, spool, input);
}

static int open_run(const char *spool, uint64_t run)
{
	AUTO_FREE char *path = run_path(spool, run, "");

	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int open_in(int directory, const char *name)
{
	return openat(directory, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* False if there is no such file. */
static bool read_text(int directory, const char *name, char text[static RECORD_SIZE + 1])
{
	AUTO_CLOSE int fd = open_in(directory, name);
	ssize_t length = fd < 0 ? 0 : read(fd, text, RECORD_SIZE);

	text[length < 0 ? 0 : length] = '\0';
	return fd >= 0;
}

/* Unlike a pid, a FIFO that only the supervisor writes to cannot be mistaken for another's. */
static enum command_phase read_liveness(int directory)
{
	AUTO_CLOSE int alive = open_in(directory, "alive");
	char byte;

	if (alive < 0)
		return errno == ENOENT || directory < 0 ? COMMAND_DELETED : COMMAND_RUNNING;
	return read(alive, &byte, 1) == 0 ? COMMAND_LOST : COMMAND_RUNNING;
}

static void read_record(int directory, struct command_state *state)
{
	char text[RECORD_SIZE + 1], *problem;

	if (!read_text(directory, "record", text) && state->phase == COMMAND_LOST)
		state->phase = COMMAND_DELETED;

	unsigned long code = strtoul(text, &problem, 10);
	if (problem == text || code > UINT8_MAX || !strchr(problem, '\n'))
		return;
	problem += strspn(problem, " ");
	snprintf(state->problem, sizeof(state->problem), "%.*s", (int)strcspn(problem, "\n"),
		 problem);
	state->phase = COMMAND_ENDED;
	state->exit_code = (int)code;
}

static pid_t next_pid(char **text)
{
	unsigned long pid = strtoul(*text, text, 10);

	return pid <= INT32_MAX ? (pid_t)pid : 0;
}

/* The first release had a process for each log. Those that no longer write it are 0. */
static void find_pumps(int directory, pid_t pumps[COMMAND_LOGS])
{
	char text[RECORD_SIZE + 1], *at = text;

	read_text(directory, "pumps", text);
	for (size_t i = 0; i < COMMAND_LOGS; i++) {
		struct stat output, log;
		pid_t pid = next_pid(&at);
		AUTO_FREE char *path = xasprintf("/proc/%d/fd/1", pid);
		bool writes = pid && stat(path, &output) == 0 &&
			      fstatat(directory, command_log_file(i), &log, 0) == 0 &&
			      output.st_dev == log.st_dev && output.st_ino == log.st_ino;
		pumps[i] = writes ? pid : 0;
	}
}

static bool is_written(int directory)
{
	AUTO_CLOSE int log = open_in(directory, command_log_file(COMMAND_STDOUT));
	pid_t pumps[COMMAND_LOGS];

	if (flock(log, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return true;
	find_pumps(directory, pumps);
	return pumps[COMMAND_STDOUT] || pumps[COMMAND_STDERR];
}

static pid_t read_session(int directory)
{
	char text[RECORD_SIZE + 1];

	read_text(directory, "session", text);
	return next_pid(&(char *){ text });
}

/* In the order opposite to that in which a run ends, so that the sizes of an ended one are whole.
 */
void run_read_state(const char *spool, uint64_t run, struct command_state *out)
{
	AUTO_CLOSE int directory = open_run(spool, run);
	char text[RECORD_SIZE + 1];
	struct stat status;

	/* Until it has a session, files that are yet to be made look deleted. So that comes first.
	 */
	*out = (struct command_state){ .run = run, .session = read_session(directory) };
	out->phase = read_liveness(directory);
	read_record(directory, out);
	if (out->phase == COMMAND_ENDED)
		out->session = read_session(directory);
	read_text(directory, "terminal", text);
	terminal_size_parse(text, &out->terminal);
	out->lingers = is_written(directory);
	for (size_t i = 0; i < COMMAND_LOGS; i++) {
		if (fstatat(directory, command_log_file(i), &status, 0) == 0)
			out->sizes[i] = status.st_size;
		else if (errno == ENOENT)
			out->phase = COMMAND_DELETED;
	}
}

int run_open_log(const char *spool, uint64_t run, enum command_log_name log)
{
	AUTO_FREE char *path = run_path(spool, run, command_log_file(log));

	return open_in(AT_FDCWD, path);
}

bool run_read_tails(const char *spool, const uint64_t offsets[COMMAND_LOGS], size_t limit,
		    struct buf buffers[COMMAND_LOGS], struct command_report *report)
{
	bool complete = true;

	for (size_t i = 0; i < COMMAND_LOGS; i++) {
		uint64_t length = report->state.sizes[i] - offsets[i];

		report->tails[i] = (struct wire_bytes){ "" };
		if (report->state.sizes[i] <= offsets[i])
			continue;
		if (length > limit) {
			complete = false;
			continue;
		}

		AUTO_CLOSE int log = run_open_log(spool, report->state.run, i);
		char *bytes = buf_reserve(&buffers[i], length);
		if (pread_all(log, bytes, length, (off_t)offsets[i]) == (ssize_t)length)
			report->tails[i] = (struct wire_bytes){ bytes, length };
	}
	return complete;
}

/* Once the command's own process has ended, one with its number is a stranger. */
static bool has_processes(const struct command_state *state)
{
	if (state->phase == COMMAND_RUNNING)
		return true;
	return state->lingers && (state->phase == COMMAND_LOST || getsid(state->session) < 0);
}

int run_signal(const char *spool, const struct command_signal *signal)
{
	AUTO_FREE char *receipt =
		xasprintf(RUN_FORMAT "/signal." ID_FORMAT, spool, signal->run, signal->receipt);
	struct command_state state;
	struct stat status;

	if (lstat(receipt, &status) == 0)
		return 0;
	run_read_state(spool, signal->run, &state);
	if (!has_processes(&state))
		return -ESRCH;
	/* A full disk must not prevent the signal. */
	if (state.session > 1 && (symlink("sent", receipt) == 0 || errno != EEXIST))
		signal_session(state.session, signal->number);
	return 0;
}

/* Such a pump would go on filling a log that has been deleted, and with it the disk. Its pipe gets
 * another reader, so that whoever writes to it comes to no harm. */
static void retire_pump(pid_t pump)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd/0", pump);
	AUTO_CLOSE int pipe = open(path, O_RDONLY | O_CLOEXEC);

	if (pipe >= 0 && spawn_role(ROLE_DISCARD, &pipe, 1) == 0)
		kill(pump, SIGKILL);
}

void run_remove(const char *spool, uint64_t run)
{
	AUTO_FREE char *path = run_path(spool, run, "");
	AUTO_CLOSE int directory = open_run(spool, run);
	pid_t pumps[COMMAND_LOGS];

	find_pumps(directory, pumps);
	for (size_t i = 0; i < COMMAND_LOGS; i++)
		if (pumps[i])
			retire_pump(pumps[i]);
	remove_tree(path);
}

uint64_t run_named(const char *spool, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/commands/%s", spool, name);
	char target[sizeof(LINK_PREFIX) + ID_LENGTH + 1] = "";
	const char *id = target + strlen(LINK_PREFIX);

	if (readlink(path, target, sizeof(target) - 1) != sizeof(target) - 2 ||
	    !starts_with(target, LINK_PREFIX) || strspn(id, "0123456789abcdef") != ID_LENGTH)
		return 0;
	return strtoull(id, NULL, 16);
}

static int relink(const char *spool, const char *name, uint64_t run, uint64_t *previous)
{
	AUTO_FREE char *path = xasprintf("%s/commands", spool);
	AUTO_FREE char *target = xasprintf(LINK_PREFIX ID_FORMAT, run);
	AUTO_CLOSE int names = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct command_state state;

	if (names < 0)
		return run || errno != ENOENT ? -errno : 0;
	flock(names, LOCK_EX);

	uint64_t holder = run_named(spool, name);
	if (holder && holder == run)
		return 0;
	run_read_state(spool, holder, &state);
	if (state.phase == COMMAND_RUNNING)
		return -EBUSY;
	if (unlinkat(names, name, 0) < 0 && errno != ENOENT)
		return -errno;
	*previous = holder;
	if (run && symlinkat(target, names, name) < 0)
		return errno == EEXIST ? -EBUSY : -errno;
	return 0;
}

int name_give(const char *spool, const char *name, uint64_t run)
{
	uint64_t previous = 0;
	int r = relink(spool, name, run, &previous);

	if (previous)
		run_remove(spool, previous);
	return r;
}
