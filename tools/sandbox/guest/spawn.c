#include "spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <e2bfs/base/text.h>

#define CHILD_STACK_SIZE (64UL * 1024)

/* The child shares the server's memory until it has called execve(), so it must not allocate,
 * take a lock or leave a sanitizer's marks on its stack. */
#define IN_CHILD __attribute__((no_sanitize_address))

struct attempt {
	const struct program *program;
	char **through_shell;
	int error;
};

static struct rlimit inherited_file_limit;

void spawn_prepare(void)
{
	getrlimit(RLIMIT_NOFILE, &inherited_file_limit);
	setrlimit(RLIMIT_NOFILE,
		  &(struct rlimit){ inherited_file_limit.rlim_max, inherited_file_limit.rlim_max });
}

void program_set_environment(struct program *program, json_object *variables)
{
	const struct account *account = program->account;
	const char *const defaults[][2] = {
		{ "PATH", GUEST_PATH },
		{ "HOME", account->home },
		{ "USER", account->name },
		{ "LOGNAME", account->name },
	};

	for (size_t i = 0; i < COUNT_OF(defaults); i++)
		if (!json_get(variables, defaults[i][0], json_type_string))
			words_printf(&program->environment, "%s=%s", defaults[i][0],
				     defaults[i][1]);
	if (!variables)
		return;
	json_object_object_foreach(variables, name, value)
		words_printf(&program->environment, "%s=%s", name, json_object_get_string(value));
}

void program_free(struct program *program)
{
	words_free(&program->arguments);
	words_free(&program->environment);
	free(TAKE(program->directory));
}

IN_CHILD static int place_descriptors(const struct program *program)
{
	for (int target = 0; target < program->fd_count; target++) {
		int fd = program->fds[target];

		if (fd < 0)
			fd = open("/dev/null", target == STDIN_FILENO ? O_RDONLY : O_RDWR);
		if (fd < 0 || dup2(fd, target) < 0 || fcntl(target, F_SETFD, 0) < 0)
			return -1;
	}
	closefrom(program->fd_count);
	return 0;
}

IN_CHILD static void execute(const struct attempt *attempt)
{
	char **arguments = attempt->program->arguments.items;
	char **environment = attempt->program->environment.items;

	if (attempt->program->must_exist) {
		execvpe(arguments[0], arguments, environment);
		return;
	}
	if (arguments[0][0] == '/')
		execve(arguments[0], arguments, environment);
	/* The shell searches PATH, and has the words and exit codes for what can go wrong. */
	execve(attempt->through_shell[0], attempt->through_shell, environment);
}

IN_CHILD static int run_child(void *context)
{
	static const sigset_t no_signals;
	struct attempt *attempt = context;
	const struct program *program = attempt->program;

	if (place_descriptors(program) == 0 && (!program->own_group || setpgid(0, 0) == 0) &&
	    setrlimit(RLIMIT_NOFILE, &inherited_file_limit) == 0 &&
	    account_become(program->account) == 0 && chdir(program->directory) == 0 &&
	    sigprocmask(SIG_SETMASK, &no_signals, NULL) == 0)
		execute(attempt);
	attempt->error = errno;
	return EXIT_FAILURE;
}

int spawn(const struct program *program, struct child *child)
{
	AUTO_WORDS through_shell = { 0 };
	words_add(&through_shell, "/bin/sh", "-c", "exec \"$@\"", "sh");
	words_add_all(&through_shell, (const char *const *)program->arguments.items);

	struct attempt attempt = { program, through_shell.items };
	AUTO_FREE char *stack = xmalloc(CHILD_STACK_SIZE);
	child->pid = clone(run_child, stack + CHILD_STACK_SIZE,
			   CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, &attempt, &child->pidfd);
	if (child->pid < 0)
		return -errno;
	if (attempt.error) {
		waitpid(child->pid, NULL, 0);
		close(child->pidfd);
		child->pidfd = -1;
	}
	return -attempt.error;
}
