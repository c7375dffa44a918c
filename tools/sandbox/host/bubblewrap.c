#include "bubblewrap.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <e2bfs/base/json.h>
#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#include "layout.h"

/* Debian reserves this ID and gives it to nobody, and containers still have it. */
#define SPARE_ID 65533UL

/* The child's ends of the sockets to the outer half. */
struct channels {
	int control, errors, mapping;
};

static bool can_map_spare_id(void)
{
	char map[1024];

	if (geteuid() != 0 || read_small_file("/proc/self/uid_map", map, sizeof(map)) < 0)
		return false;

	/* Each line is the first ID of a range, its ID further out, and a count. */
	for (char *rest = map; *rest; rest += strspn(rest, " \n")) {
		unsigned long first = strtoul(rest, &rest, 10);
		(void)!strtoul(rest, &rest, 10);
		if (SPARE_ID - first < strtoul(rest, &rest, 10))
			return true;
	}
	return false;
}

static void add_number(struct words *arguments, const char *option, int number)
{
	words_add(arguments, option);
	words_printf(arguments, "%d", number);
}

/* The copy stays open across execve(). */
static void pass_descriptor(struct words *arguments, const char *option, int fd)
{
	add_number(arguments, option, dup(fd));
}

static void add_isolation(struct words *arguments, const struct options *options, int mapping)
{
	words_add(arguments, "--unshare-all", "--unshare-user", "--as-pid-1", "--new-session");
	words_add(arguments, "--die-with-parent", "--hostname", "sandbox");
	if (options->network)
		words_add(arguments, "--share-net");

	/* Capabilities are for the server, which works on files as root does, and they hold only
	 * within the sandbox's own user namespace. */
	if (options->settings.real_root) {
		pass_descriptor(arguments, "--info-fd", mapping);
		pass_descriptor(arguments, "--userns-block-fd", mapping);
		words_add(arguments, "--cap-add", "ALL");
	} else {
		add_number(arguments, "--uid", USER_ID);
		add_number(arguments, "--gid", USER_ID);
		words_add(arguments, "--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE");
		if (options->settings.noexec)
			words_add(arguments, "--cap-add", "CAP_SYS_ADMIN");
	}
}

/* Signals that our caller ignored would stay ignored in every command. */
static void reset_signals(void)
{
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static int become_bubblewrap(struct call *call, struct options *options, const char *scratch,
			     const struct channels *channels)
{
	AUTO_FREE char *program = find_program("bwrap");
	if (!program)
		return fail(call, -ENOENT,
			    "bubblewrap is missing; install it, with 'sudo apt install bubblewrap' "
			    "say");

	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	int self = open("/proc/self/exe", O_PATH);
	if (null < 0 || self < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
		return fail(call, -errno,
			    "cannot open /dev/null and /proc/self/exe (%m); mount /dev and /proc");
	fcntl(options->settings.listener, F_SETFD, 0);
	setsid();
	reset_signals();

	AUTO_WORDS arguments = { 0 };
	words_add(&arguments, "bwrap");
	add_isolation(&arguments, options, channels->mapping);
	int r = layout_describe(call, options, scratch, &arguments);
	if (r < 0)
		return r;
	words_printf(&arguments, "/proc/self/fd/%d", self);
	pass_descriptor(&arguments, INSIDE_ARGUMENT, channels->control);

	execve(program, arguments.items, (char *[]){ "PATH=" GUEST_PATH, NULL });
	return fail(call, -errno, "cannot run %s (%m); install bubblewrap again", program);
}

static int write_id_map(struct call *call, pid_t pid, const char *file, unsigned owner)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, file);
	AUTO_FREE char *map = xasprintf("0 %lu 1\n%d %u 1\n", owner ? 0 : SPARE_ID, USER_ID, owner);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, map, strlen(map)) < 0)
		return fail(
			call, -errno,
			"cannot give the sandbox its accounts (%m); run it as an ordinary user");
	return 0;
}

/* Bubblewrap reports its child's pid as JSON, and waits for a byte before it goes on. If it has
 * failed instead, its own message says why. */
static int map_ids(struct call *call, int mapping, const char *home)
{
	AUTO_BUF text = { 0 };
	char byte = 0;

	while (!ends_with(buf_text(&text), "}\n") && read(mapping, &byte, 1) == 1)
		buf_putc(&text, byte);

	AUTO_JSON *info = json_parse(text.data, text.length);
	pid_t pid = (pid_t)json_get_int(info, "child-pid", 0);
	struct stat st;
	if (pid <= 0 || stat(home, &st) < 0)
		return 0;

	int r = write_id_map(call, pid, "uid_map", st.st_uid);
	if (r == 0)
		r = write_id_map(call, pid, "gid_map", st.st_gid);
	if (r < 0)
		kill(pid, SIGKILL);
	return r < 0 ? r : write_all(mapping, &byte, 1);
}

static int explain_failure(struct call *call, int errors)
{
	char text[400] = "";

	recv(errors, text, sizeof(text) - 1, MSG_WAITALL);
	text[strcspn(text, "\n")] = '\0';
	if (!text[0])
		return fail(call, -EIO,
			    "the sandbox ended as it started; check that 'bwrap --bind / / true' "
			    "works");
	if (!starts_with(text, "bwrap: "))
		return fail(call, -EIO, "%s", text);

	const char *cause = text + strlen("bwrap: ");
	cause = strndupa(cause, strcspn(cause, ",("));
	if (strstr(text, "namespace") || strstr(text, "id map") || strstr(text, "loopback") ||
	    strstr(text, "not permitted"))
		return fail(call, -EPERM,
			    "this system refuses bubblewrap the user namespaces that it needs "
			    "(%s); allow them as docs/local-sandbox.md describes",
			    cause);
	return fail(call, -EIO,
		    "bubblewrap could not build the sandbox (%s); check --home and --scratch",
		    text + strlen("bwrap: "));
}

static int open_channel(int *ours, int *theirs)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	*ours = ends[0];
	*theirs = ends[1];
	return 0;
}

static void close_channels(const struct channels *channels)
{
	closep(&channels->control);
	closep(&channels->errors);
	closep(&channels->mapping);
}

static int fork_bubblewrap(struct call *call, struct options *options, const char *scratch,
			   struct bubblewrap *sandbox, int *mapping)
{
	AUTO(close_channels) struct channels theirs = { -1, -1, -1 };

	if (open_channel(&sandbox->control, &theirs.control) < 0 ||
	    open_channel(&sandbox->errors, &theirs.errors) < 0 ||
	    open_channel(mapping, &theirs.mapping) < 0 || (sandbox->pid = fork()) < 0)
		return fail(call, -errno,
			    "cannot start a process (%m); see ulimit -u and ulimit -n");
	if (sandbox->pid > 0)
		return 0;

	dup2(theirs.errors, STDERR_FILENO);
	become_bubblewrap(call, options, scratch, &theirs);
	fprintf(stderr, "%s\n", call->why);
	_exit(EXIT_FAILURE);
}

int bubblewrap_start(struct call *call, struct options *options, const char *scratch,
		     struct bubblewrap *sandbox)
{
	struct settings *settings = &options->settings;
	AUTO_CLOSE int mapping = -1;
	char ready;

	settings->real_root = can_map_spare_id();
	int r = fork_bubblewrap(call, options, scratch, sandbox, &mapping);
	if (r == 0 && settings->real_root)
		r = map_ids(call, mapping, options->home);
	if (r < 0)
		return r;

	if (write_all(sandbox->control, settings, sizeof(*settings)) < 0 ||
	    read(sandbox->control, &ready, 1) != 1)
		return explain_failure(call, sandbox->errors);
	return 0;
}

void bubblewrap_stop(struct bubblewrap *sandbox)
{
	/* Process 1 leaves when this closes, and the kernel ends the rest before bubblewrap hears.
	 */
	closep(&sandbox->control);
	if (sandbox->pid > 0)
		waitpid(sandbox->pid, NULL, 0);
	closep(&sandbox->errors);
}
