#include <e2bfs/e2b/local_server.h>

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define PROGRAM "e2bfs-sandbox"
#define GREETING "listening on "
#define TOKEN_VARIABLE "E2BFS_TOKEN="
#define START_SECONDS 30.0
#define STOP_SECONDS 5.0
#define LONGEST_COMPLAINT 8192

/* Beside us once installed, or in the build tree, or else on PATH. The caller owns the result. */
static char *find_program(void)
{
	static const char *const places[] = { "", "../tools/sandbox/" };
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	const char *directory = self ? dirname(self) : NULL;

	for (size_t i = 0; directory && i < COUNT_OF(places); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s" PROGRAM, directory, places[i]);
		if (access(path, X_OK) == 0)
			return TAKE(path);
	}
	return xstrdup(PROGRAM);
}

/* Ours, with that token and without our other secrets. The caller owns the array alone. */
static char **make_environment(char *token_setting)
{
	size_t count = 0;

	while (environ[count])
		count++;

	char **variables = xcalloc(count + 2, sizeof(char *)), **end = variables;
	for (size_t i = 0; i < count; i++)
		if (!starts_with(environ[i], TOKEN_VARIABLE) && !starts_with(environ[i], "E2B_") &&
		    !starts_with(environ[i], "E2BFS_REGISTRY"))
			*end++ = environ[i];
	*end = token_setting;
	return variables;
}

static int spawn(struct local_server *server, const char *home, bool network, int input, int output)
{
	AUTO_FREE char *program = find_program();
	AUTO_FREE char *token_setting = xasprintf(TOKEN_VARIABLE "%s", server->token);
	AUTO_FREE char **variables = make_environment(token_setting);
	const char *argv[] = {
		program,
		"--home",
		home,
		"--port",
		"0",
		"--exit-with-stdin",
		network ? "--network" : NULL,
		NULL,
	};
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, server->complaints, STDERR_FILENO);
	posix_spawn_file_actions_addchdir_np(&actions, "/");
	/* Ctrl-C is for us alone: the sandbox must stay until the last change is in. */
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	int error = posix_spawnp(&server->pid, program, &actions, &attributes, (char **)argv,
				 variables);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return -error;
}

static int launch(struct local_server *server, const char *home, bool network)
{
	int ends[2];

	server->complaints = memfd_create(PROGRAM, MFD_CLOEXEC);
	if (server->complaints < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	AUTO_CLOSE int its_input = ends[0];
	server->input = ends[1];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	AUTO_CLOSE int its_output = ends[1];
	server->output = ends[0];
	return spawn(server, home, network, its_input, its_output);
}

/* False if the output ends or the time runs out first. */
static bool read_line(int fd, double deadline, struct buf *line)
{
	char byte;

	while (monotonic_now() < deadline && line->length < LONGEST_COMPLAINT) {
		if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 100) <= 0)
			continue;
		if (read(fd, &byte, 1) != 1)
			return false;
		if (byte == '\n')
			return true;
		buf_putc(line, byte);
	}
	return false;
}

static void end_process(struct local_server *server)
{
	double end = monotonic_now() + STOP_SECONDS;

	closep(&server->input);
	server->input = -1;
	while (server->pid > 0 && waitpid(server->pid, NULL, WNOHANG) == 0) {
		if (monotonic_now() > end)
			kill(server->pid, SIGKILL);
		poll(NULL, 0, 2);
	}
	server->pid = 0;
}

/* What it has printed on its standard error, once. The caller owns the result. */
static char *take_complaints(struct local_server *server)
{
	char *text = xcalloc(LONGEST_COMPLAINT + 1, 1);

	pread_all(server->complaints, text, LONGEST_COMPLAINT, 0);
	closep(&server->complaints);
	server->complaints = -1;
	return text;
}

static int explain_failure(struct call *call, struct local_server *server)
{
	AUTO_FREE char *text = take_complaints(server);
	AUTO_BUF sentence = { 0 };
	char *rest = NULL;

	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		buf_printf(&sentence, "%s%s", sentence.length ? "; " : "",
			   line + (starts_with(line, PROGRAM ": ") ? strlen(PROGRAM ": ") : 0));
	return fail(call, -EIO, "the local sandbox did not start: %s",
		    sentence.length ? sentence.data : "run " PROGRAM " by hand to see why");
}

int local_server_start(struct call *call, const char *home, bool network,
		       struct local_server *server)
{
	AUTO_BUF line = { 0 };

	*server = (struct local_server){
		.token = xasprintf("%016" PRIx64 "%016" PRIx64, random_u64(), random_u64()),
		.input = -1,
		.output = -1,
		.complaints = -1,
	};
	int r = launch(server, home, network);
	if (r < 0)
		return fail(call, r, "cannot run " PROGRAM " (%s): install it beside e2bfs",
			    strerror(-r));

	double deadline = monotonic_now() + START_SECONDS;
	if (!read_line(server->output, deadline, &line) ||
	    !starts_with(buf_text(&line), GREETING)) {
		bool late = monotonic_now() >= deadline;
		end_process(server);
		if (late)
			return fail(call, -ETIMEDOUT,
				    "the local sandbox was not ready after %.0f s: try again when "
				    "this machine is less busy",
				    START_SECONDS);
		return explain_failure(call, server);
	}
	server->url = xstrdup(line.data + strlen(GREETING));
	return 0;
}

bool local_server_has_ended(const struct local_server *server)
{
	siginfo_t ending = { 0 };

	return waitid(P_PID, server->pid, &ending, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       ending.si_pid;
}

void local_server_stop(struct local_server *server)
{
	end_process(server);

	AUTO_FREE char *text = take_complaints(server);
	char *rest = NULL;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		log_warning("%s", line);
	closep(&server->output);
	free(server->url);
	free(server->token);
}
