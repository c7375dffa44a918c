#include <e2bfs/base/task.h>

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include <e2bfs/base/localfs.h>

/* The list of groups comes before the signals, and may be long. */
#define LONGEST_STATUS 16384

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
