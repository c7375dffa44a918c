#include "processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>

#include <e2bfs/base/buf.h>

pid_t spawn_apart(const char *program, const char *const *arguments,
		  const posix_spawn_file_actions_t *actions)
{
	posix_spawnattr_t attributes;
	sigset_t signals;
	pid_t pid;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETSIGMASK);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);

	int error = posix_spawnp(&pid, program, actions, &attributes, (char *const *)arguments,
				 environ);
	posix_spawnattr_destroy(&attributes);
	return error ? -error : pid;
}

int spawn_role(const char *role, const int *descriptors, size_t count)
{
	posix_spawn_file_actions_t actions;

	posix_spawn_file_actions_init(&actions);
	for (size_t i = 0; i < count; i++)
		posix_spawn_file_actions_adddup2(&actions, descriptors[i], (int)i);
	for (int fd = (int)count; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

	pid_t pid = spawn_apart("/proc/self/exe", (const char *[]){ role, NULL }, &actions);
	posix_spawn_file_actions_destroy(&actions);
	return pid < 0 ? pid : 0;
}

static bool is_among(const struct buf *groups, pid_t group)
{
	const pid_t *all = (const pid_t *)groups->data;

	for (size_t i = 0; i < groups->length / sizeof(group); i++)
		if (all[i] == group)
			return true;
	return false;
}

void signal_session(pid_t session, int signal)
{
	DIR *processes = opendir("/proc");
	AUTO_BUF reached = { 0 };

	kill(-session, signal);
	if (!processes)
		return;
	for (const struct dirent *entry; (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		pid_t group = pid > 0 && getsid(pid) == session ? getpgid(pid) : 0;
		if (group > 1 && group != session && !is_among(&reached, group)) {
			kill(-group, signal);
			buf_add(&reached, &group, sizeof(group));
		}
	}
	closedir(processes);
}
