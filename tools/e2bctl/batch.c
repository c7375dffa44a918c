/* e2bctl batch: while we hold the mount's `batch` open, our descendants have writeback. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>

#include "e2bctl.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static volatile sig_atomic_t child;

static void pass_on(int number)
{
	if (child > 0)
		kill(child, number);
}

static void leave_to_child(int number)
{
}

static void handle_unless_ignored(int number, void (*handler)(int))
{
	if (signal(number, handler) == SIG_IGN)
		signal(number, SIG_IGN);
}

static int run_to_end(char **argv)
{
	pid_t pid;
	int status;

	int error = posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ);
	if (error) {
		log_error("cannot run %s: %s", argv[0], strerror(error));
		return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	}

	child = pid;
	while (waitpid(pid, &status, 0) < 0)
		if (errno != EINTR)
			return EXIT_CANNOT_RUN;
	child = 0;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* What an interrupted command has written must still arrive, so we outlive it. A terminal sends
 * its signals to the command too. */
static int outlive(char **argv)
{
	signal(SIGCHLD, SIG_DFL);
	handle_unless_ignored(SIGINT, leave_to_child);
	handle_unless_ignored(SIGTERM, pass_on);
	int code = run_to_end(argv);
	handle_unless_ignored(SIGINT, SIG_DFL);
	handle_unless_ignored(SIGTERM, SIG_DFL);
	return code;
}

int command_batch(struct call *call, const char *mountpoint, int argc, char **argv)
{
	char **words = argv + (argc > 1 && streq(argv[1], "--") ? 2 : 1);
	if (!*words)
		return usage_error();

	int batch = open_in_mount(call, mountpoint, "batch", O_RDONLY);
	if (batch < 0)
		return batch;
	int code = outlive(words);
	/* Its failures are kept for us only while the batch lasts. */
	int r = sync_mount(call, mountpoint);
	close(batch);
	return r < 0 || code == 0 ? r : code;
}
