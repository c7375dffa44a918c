/* Starts a command once, however often it is asked and whenever this process is killed. An attempt
 * locks its slot, and hands that lock to the supervisor, which fills in the slot and only then
 * starts the command. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>

#include <e2bfs/base/localfs.h>

#include "handlers.h"
#include "processes.h"
#include "spool.h"
#include "supervisor.h"

/* A command that ends so soon is answered for at once, which on a stream that has only just been
 * opened saves a round trip. The reply must be short enough to be said again. */
#define QUICK_MILLISECONDS 20
#define LONGEST_TAIL (3UL << 10)

static int write_brief(const struct premises *premises, struct errand *errand,
		       const struct command_start *start, int file)
{
	AUTO_BUF head = { 0 };

	wire_brief(WIRE_WRITER(&head),
		   &(struct brief){ premises->spool, premises->open_files, *start });
	int r = file < 0 ? -errno : write_all(file, head.data, head.length);
	if (r < 0)
		return r;
	return errand_write_to(errand, file, (off_t)head.length, errand->body_left, NULL);
}

/* They are in memory where that can be had, and so outlast a command that clears the disk. */
static int lock_slot(const struct premises *premises, unsigned slot)
{
	AUTO_FREE char *path = xasprintf("%s/starts", premises->mailboxes[0]);
	const struct flock lock = {
		.l_type = F_WRLCK,
		.l_start = (off_t)(slot * sizeof(uint64_t)),
		.l_len = sizeof(uint64_t),
	};
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd >= 0 && fcntl(fd, F_OFD_SETLKW, &lock) == 0)
		return fd;

	int error = errno;
	closep(&fd);
	return -error;
}

/* The run itself is a witness too, for after a restart of the sandbox. */
static bool has_started(const char *spool, int slots, const struct command_start *start)
{
	AUTO_FREE char *directory = run_path(spool, start->run, "");
	uint64_t last = 0;

	pread_all(slots, &last, sizeof(last), (off_t)(start->slot * sizeof(last)));
	return last >= start->number || access(directory, F_OK) == 0;
}

static int start_supervisor(int brief, int slots)
{
	int ends[2], verdict = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;

	AUTO_CLOSE int verdicts = ends[0];
	const int descriptors[SUPERVISOR_DESCRIPTORS] = {
		[SUPERVISOR_BRIEF] = brief,
		[SUPERVISOR_VERDICT] = ends[1],
		[SUPERVISOR_SLOTS] = slots,
	};
	int r = spawn_role(ROLE_SUPERVISE, descriptors, SUPERVISOR_DESCRIPTORS);
	close(ends[1]);
	/* If it was killed before it could say, the run's state tells as much as can be known. */
	if (r == 0 && read(verdicts, &verdict, sizeof(verdict)) == sizeof(verdict))
		r = verdict;
	return r;
}

static int explain(struct call *call, int error)
{
	if (error == -EAGAIN)
		return fail(call, -ENOMEM, "the sandbox has no room for another process");
	if (error == -ENOTTY)
		return fail(call, error, "the sandbox has no terminal to give: see its /dev/pts");
	return error;
}

static int start_once(const struct premises *premises, struct errand *errand,
		      const struct command_start *start)
{
	AUTO_CLOSE int brief = memfd_create("brief", MFD_CLOEXEC);

	int r = write_brief(premises, errand, start, brief);
	if (r < 0)
		return r;

	AUTO_CLOSE int slots = lock_slot(premises, start->slot);
	if (slots < 0)
		return slots == -ENOENT ? -EAGAIN : slots;
	if (has_started(premises->spool, slots, start))
		return 0;
	if (errand->call.cancelled)
		return -EAGAIN;
	return explain(&errand->call, start_supervisor(brief, slots));
}

static void await_quick_end(const char *spool, uint64_t run)
{
	AUTO_FREE char *path = run_path(spool, run, "alive");
	AUTO_CLOSE int alive = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char byte;

	if (alive >= 0 && read(alive, &byte, 1) < 0)
		poll(&(struct pollfd){ .fd = alive, .events = POLLIN }, 1, QUICK_MILLISECONDS);
}

int serve_command_start(const struct premises *premises, struct errand *errand)
{
	struct buf buffers[COMMAND_LOGS] = { 0 };
	struct command_report report;
	struct command_start start;

	wire_command_start(&errand->arguments, &start);
	int r = errand_check_arguments(errand);
	if (r == 0)
		r = start_once(premises, errand, &start);
	if (r < 0)
		return r;

	await_quick_end(premises->spool, start.run);
	run_read_state(premises->spool, start.run, &report.state);
	run_read_tails(premises->spool, (uint64_t[COMMAND_LOGS]){ 0 }, LONGEST_TAIL, buffers,
		       &report);
	wire_command_report(WIRE_WRITER(&errand->reply), &report);
	for (size_t i = 0; i < COMMAND_LOGS; i++)
		buf_free(&buffers[i]);
	return 0;
}
