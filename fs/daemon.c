#include "daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#define MIB (1 << 20)

/* Buffers are filled on one thread and freed on another. With an arena for each thread, the memory
 * held would be many times the budget; given back at once, every buffer would be faulted in anew.
 */
static void tune_allocator(void)
{
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 5 * MIB);
	mallopt(M_TRIM_THRESHOLD, 32 * MIB);
}

static void allow_many_connections(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

/* Or a socket could take the place of a closed one, and get our messages. */
static void fill_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	closep(&fd);
}

/* mount(8) removes HOME, and mount.fuse3 then makes it root's, whoever the mount is for. */
static void find_home(void)
{
	const char *home = getenv("HOME");

	if (home && (getuid() == 0 || !streq(home, "/root")))
		return;

	const struct passwd *account = getpwuid(getuid());
	if (account)
		setenv("HOME", account->pw_dir, 1);
}

void process_prepare(void)
{
	find_home();
	tune_allocator();
	allow_many_connections();
	fill_standard_descriptors();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
}

static int await_child(pid_t child, int report)
{
	char byte;
	int status;

	if (read(report, &byte, 1) == 1)
		return EXIT_SUCCESS;
	if (waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status))
		return WEXITSTATUS(status);
	fputs("e2bfs: the daemon died before it had mounted: try again with -d\n", stderr);
	return EXIT_FAILURE;
}

int daemon_fork(struct call *call, int *parent)
{
	int ends[2];
	pid_t child = -1;

	if (pipe2(ends, O_CLOEXEC) == 0)
		child = fork();
	if (child < 0)
		return fail(call, -errno, "cannot go into the background (%m): try -f");
	if (child > 0) {
		close(ends[1]);
		_exit(await_child(child, ends[0]));
	}
	close(ends[0]);
	*parent = ends[1];
	return 0;
}

void daemon_detach(int parent)
{
	AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	fflush(stdout);
	setsid();
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	write_all(parent, "", 1);
	close(parent);
}
