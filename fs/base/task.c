#include <e2bfs/base/task.h>

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/table.h>
#include <e2bfs/base/text.h>

/* The list of groups comes before the signals, and may be long. */
#define LONGEST_STATUS 16384
#define DESCRIPTOR_TEXT 256
#define LONGEST_ANCESTRY 256
#define FLAGS_FIELD 9
#define START_TIME_FIELD 22
#define PF_SIGNALED 0x400 /* No header exports it. */

#define HARMLESS_BY_DEFAULT                                                                        \
	(SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) |   \
	 SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

static uint64_t field(const char *text, const char *label, int base)
{
	const char *line = strstr(text, label);

	return line ? strtoull(line + strlen(label), NULL, base) : 0;
}

struct task_status task_status_parse(const char *text)
{
	uint64_t raised = field(text, "\nSigPnd:", 16) | field(text, "\nShdPnd:", 16);
	uint64_t pending = raised & ~field(text, "\nSigBlk:", 16) & ~field(text, "\nSigIgn:", 16);

	return (struct task_status){
		.process = (pid_t)field(text, "\nTgid:", 10),
		.parent = (pid_t)field(text, "\nPPid:", 10),
		/* A process gives up its memory before it closes its files. */
		.exiting = !strstr(text, "\nVmSize:"),
		.asleep = !strstr(text, "\nState:\tR") && !strstr(text, "\nState:\tD"),
		.pending = pending,
		.fatal = pending & ~field(text, "\nSigCgt:", 16) & ~HARMLESS_BY_DEFAULT,
	};
}

bool task_status_read(pid_t thread, struct task_status *out)
{
	char path[32], text[LONGEST_STATUS];

	/* Never `stat`: reading that waits for an exec, which may be waiting for us to flush. */
	snprintf(path, sizeof(path), "/proc/%d/status", (int)thread);
	if (thread <= 0 || read_small_file(path, text, sizeof(text)) <= 0)
		return false;
	*out = task_status_parse(text);
	return true;
}

pid_t task_process(pid_t thread)
{
	struct task_status task;

	return task_status_read(thread, &task) ? task.process : 0;
}

pid_t task_find_ancestor(pid_t thread, bool (*matches)(void *context, pid_t process), void *context)
{
	struct task_status task = { .parent = thread };

	for (int depth = 0; depth < LONGEST_ANCESTRY && task_status_read(task.parent, &task);
	     depth++) {
		if (matches(context, task.process))
			return task.process;
		/* It may be hidden from us. */
		if (matches(context, task.parent))
			return task.parent;
	}
	return 0;
}

static bool is_process(void *wanted, pid_t process)
{
	return process == *(pid_t *)wanted;
}

bool task_descends_from(pid_t thread, pid_t ancestor)
{
	return task_find_ancestor(thread, is_process, &ancestor) != 0;
}

uint32_t task_realm(void)
{
	char boot[64];
	struct stat namespace = { 0 };

	read_small_file("/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	stat("/proc/self/ns/pid", &namespace);
	return (uint32_t)hash_text(boot, namespace.st_ino);
}

/* 0 if the thread has gone or died. */
static uint64_t stat_field(pid_t thread, int number)
{
	char path[32], text[1024];

	snprintf(path, sizeof(path), "/proc/%d/stat", (int)thread);
	read_small_file(path, text, sizeof(text));

	const char *at = strrchr(text, ')');
	if (!at || starts_with(at, ") Z"))
		return 0;
	for (int index = 2; at && index < number; index++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

uint32_t task_start_time(pid_t process)
{
	return (uint32_t)stat_field(process, START_TIME_FIELD);
}

bool task_was_killed(pid_t thread)
{
	return stat_field(thread, FLAGS_FIELD) & PF_SIGNALED;
}

/* Gives the text of the next descriptor in a directory such as /proc/PID/fdinfo. */
static bool next_descriptor(DIR *descriptors, pid_t thread, char *text, size_t size)
{
	for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
		AUTO_FREE char *path = xasprintf("/proc/%d/fdinfo/%s", (int)thread, entry->d_name);
		if (read_small_file(path, text, size) > 0)
			return true;
	}
	return false;
}

static DIR *open_descriptors(pid_t thread)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fdinfo", (int)thread);

	return opendir(path);
}

static bool may_have_open(pid_t thread, uint64_t inode)
{
	AUTO_DIR *descriptors = open_descriptors(thread);
	char text[DESCRIPTOR_TEXT];

	/* Linux before 5.14 does not name the inode. */
	while (next_descriptor(descriptors, thread, text, sizeof(text)))
		if (field(text, "\nino:", 10) == inode || !strstr(text, "\nino:"))
			return true;
	return !descriptors && errno != ENOENT;
}

bool task_may_have_open(pid_t thread, uint64_t inode)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/children", (int)thread, (int)thread);
	char children[LONGEST_STATUS];

	if (may_have_open(thread, inode) || read_small_file(path, children, sizeof(children)) < 0)
		return true;
	for (char *at = children; isdigit(*at); at += strspn(at, " "))
		if (may_have_open((pid_t)strtol(at, &at, 10), inode))
			return true;
	return false;
}

size_t task_file_positions(pid_t thread, uint64_t inode, off_t *positions, size_t room)
{
	AUTO_DIR *descriptors = open_descriptors(thread);
	char text[DESCRIPTOR_TEXT];
	size_t count = 0;

	while (count < room && next_descriptor(descriptors, thread, text, sizeof(text)))
		if (field(text, "\nino:", 10) == inode &&
		    (field(text, "\nflags:", 8) & O_ACCMODE) != O_WRONLY)
			positions[count++] = (off_t)field(text, "pos:", 10);
	return count;
}
