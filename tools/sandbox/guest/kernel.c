#include "kernel.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#define READ_SIZE (256UL * 1024)

/* kernel.py, as the build embeds it. */
extern const char kernel_source[];

const char *kernel_python(void)
{
	static const char *const places[] = { "/usr/local/bin/python3", "/usr/bin/python3" };

	for (size_t i = 0; i < COUNT_OF(places); i++)
		if (access(places[i], X_OK) == 0)
			return places[i];
	return NULL;
}

int kernel_start(struct kernel *kernel, const char *directory)
{
	AUTO_CLOSE int source = memfd_create("kernel.py", MFD_CLOEXEC);
	int ends[2];

	if (source < 0 || pwrite_all(source, kernel_source, strlen(kernel_source), 0) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;

	AUTO_CLOSE int theirs = ends[1];
	AUTO(program_free)
	struct program program = {
		.directory = xstrdup(access(directory, X_OK) == 0 ? directory : USER_HOME),
		.account = account_by_name("user"),
		.fds = { source, -1, -1, theirs },
		.fd_count = 4,
		.own_group = true,
	};
	/* Its source is its input, which cells then find at its end. With -I, no file of the user's
	 * can pass for a module that it needs. */
	words_add(&program.arguments, kernel_python(), "-I", "-");
	program_set_environment(&program, NULL);
	words_add(&program.environment, "LANG=C.UTF-8", "MPLBACKEND=agg");

	int r = spawn(&program, &kernel->child);
	if (r < 0)
		close(ends[0]);
	else
		kernel->socket = ends[0];
	return r;
}

void kernel_signal(const struct kernel *kernel, int number)
{
	/* Its pid names its group only for as long as it has not been reaped. */
	if (syscall(SYS_pidfd_send_signal, kernel->child.pidfd, 0, NULL, 0) == 0)
		kill(-kernel->child.pid, number);
}

void kernel_stop(struct kernel *kernel)
{
	siginfo_t info;

	if (kernel->socket < 0)
		return;
	kernel_signal(kernel, SIGKILL);
	/* Process 1 may have reaped it already, as an orphan. */
	waitid(P_PIDFD, (id_t)kernel->child.pidfd, &info, WEXITED);
	close(kernel->child.pidfd);
	close(kernel->socket);
	kernel->socket = -1;
}

void kernel_send(struct kernel *kernel, json_object *cell)
{
	const char *text = json_text(cell);

	if (write_all(kernel->socket, text, strlen(text)) == 0)
		write_all(kernel->socket, "\n", 1);
}

int kernel_read(struct kernel *kernel, struct buf *out)
{
	char *room = buf_reserve(out, READ_SIZE);
	ssize_t length = read(kernel->socket, room, READ_SIZE);
	if (length <= 0)
		return -EPIPE;

	bool ends = room[length - 1] == '\0';
	buf_truncate(out, out->length + (size_t)length - ends);
	return !ends;
}
