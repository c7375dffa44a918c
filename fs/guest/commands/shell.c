#include "shell.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <e2bfs/base/text.h>

#include "processes.h"

/* The profile may change the shell's arguments, and read its input. So the script and the true
 * input wait at descriptors that no profile is likely to use. */
#define SETUP_FD 210
#define INPUT_FD 211
#define SPELLED_(number) #number
#define SPELLED(number) SPELLED_(number)
#define SETUP_PATH "/proc/self/fd/" SPELLED(SETUP_FD)

DEFINE_CLEANUP(FILE, fclose)

static void print_quoted(FILE *file, const char *before, const char *text, const char *after)
{
	fprintf(file, "%s'", before);
	for (; *text; text++) {
		if (*text == '\'')
			fputs("'\\'", file);
		putc_unlocked(*text, file);
	}
	fprintf(file, "'%s\n", after);
}

/* What the shell does after its profile, so that the variables have the last word on PATH. By
 * emptying the file, it shows that it has come so far. */
static int write_setup(struct shell *shell)
{
	shell->setup = memfd_create("setup", MFD_CLOEXEC);

	AUTO(fclosep) FILE *file = shell->setup < 0 ? NULL : fdopen(dup(shell->setup), "w");
	if (!file)
		return -errno;
	fprintf(file, ": >|" SETUP_PATH "\nexec <&%d %d<&- %d<&-\n", INPUT_FD, INPUT_FD, SETUP_FD);
	print_quoted(file, "cd -- ", shell->directory, " || exit");
	print_quoted(file, "e2bfs_cmd=", shell->script, "");
	for (const char *at = shell->variables; at < shell->variables_end; at += strlen(at) + 1)
		print_quoted(file, "export ", at, "");
	return fflush(file) == 0 && !ferror(file) ? 0 : -ENOMEM;
}

static pid_t start_script(struct shell *shell, posix_spawn_file_actions_t *actions)
{
	static const char opening[] = ". " SETUP_PATH "; set --; eval \"$e2bfs_cmd\"";
	static const char *const arguments[] = { "bash", "-l", "-c", opening, "bash", NULL };

	int r = write_setup(shell);
	if (r < 0)
		return r;
	posix_spawn_file_actions_adddup2(actions, shell->setup, SETUP_FD);
	posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, INPUT_FD);
	posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	return spawn_apart(arguments[0], arguments, actions);
}

/* A static program cannot ask the name service. */
static const char *users_shell(void)
{
	AUTO(fclosep) FILE *accounts = fopen("/etc/passwd", "re");

	for (const struct passwd *account; accounts && (account = fgetpwent(accounts));)
		if (account->pw_uid == geteuid() && ends_with(account->pw_shell, "sh") &&
		    access(account->pw_shell, X_OK) == 0)
			return account->pw_shell;
	return "/bin/bash";
}

static pid_t start_interactive(const struct shell *shell, const posix_spawn_file_actions_t *actions)
{
	const char *program = users_shell();
	AUTO_FREE char *name = xasprintf("-%s", basename(program));

	setenv("SHELL", program, true);
	unsetenv("PWD");
	for (const char *at = shell->variables; at < shell->variables_end; at += strlen(at) + 1)
		putenv((char *)at);
	return spawn_apart(program, (const char *[]){ name, NULL }, actions);
}

int shell_start(struct shell *shell)
{
	posix_spawn_file_actions_t actions;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addchdir_np(&actions, shell->directory);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		/* By opening a terminal, the leader of a session comes to control it. */
		if (shell->terminal)
			posix_spawn_file_actions_addopen(&actions, fd, shell->terminal, O_RDWR, 0);
		else
			posix_spawn_file_actions_adddup2(&actions, shell->descriptors[fd], fd);
	}
	if (shell->terminal) {
		setenv("TERM", "xterm-256color", true);
		setenv("LANG", "C.UTF-8", false);
	}

	mode_t own_mask = umask(022);
	shell->setup = -1;
	if (shell->terminal && !shell->script[strspn(shell->script, " \t\n")])
		shell->pid = start_interactive(shell, &actions);
	else
		shell->pid = start_script(shell, &actions);
	umask(own_mask);
	posix_spawn_file_actions_destroy(&actions);
	return shell->pid < 0 ? shell->pid : 0;
}

bool shell_reached_script(const struct shell *shell)
{
	struct stat status;

	return fstat(shell->setup, &status) < 0 || status.st_size == 0;
}
