/* e2bctl batch: while we hold the mount's `batch` open, our descendants have writeback. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>

#include "dialogue.h"
#include "e2bctl.h"
#include "meter.h"
#include "ways.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

const char batch_options[] = "  --raw-links  give it the true targets of symbolic links\n";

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

/* A mount that takes part. */
struct member {
	char *mountpoint;
	int batch;
};

static struct member *members_of(const struct buf *members)
{
	return (struct member *)members->data;
}

static size_t count_members(const struct buf *members)
{
	return members->length / sizeof(struct member);
}

static void members_free(struct buf *members)
{
	for (size_t i = 0; i < count_members(members); i++) {
		closep(&members_of(members)[i].batch);
		free(members_of(members)[i].mountpoint);
	}
	buf_free(members);
}

/* Accepts NULL. */
static void add_member(struct buf *members, const char *mountpoint)
{
	if (!mountpoint)
		return;
	for (size_t i = 0; i < count_members(members); i++)
		if (streq(members_of(members)[i].mountpoint, mountpoint))
			return;
	buf_add(members, &(struct member){ xstrdup(mountpoint), -1 }, sizeof(struct member));
}

/* The last word comes first, as it is most likely the destination. */
static void add_named_mounts(struct buf *members, char **words, int count)
{
	AUTO(mount_table_free) struct mount_table mounts = { 0 };

	mount_table_read(&mounts);
	while (count-- > 0) {
		const char *equals = strchr(words[count], '=');

		if (equals)
			add_member(members, mount_on_way_to(&mounts, equals + 1));
		add_member(members, mount_on_way_to(&mounts, words[count]));
	}
}

static int find_members(struct call *call, const char *chosen, char **words, int count,
			struct buf *members)
{
	AUTO_FREE char *mountpoint = NULL;

	if (!chosen)
		add_named_mounts(members, words, count);
	if (members->length)
		return 0;

	int r = find_mount(call, chosen, &mountpoint);
	add_member(members, mountpoint);
	return r;
}

/* Its failures are kept for us only while the batch lasts. */
static int run_and_sync(struct call *call, const struct buf *members, char **words)
{
	struct meter *meter = meter_start(members_of(members)->mountpoint);
	int code = outlive(words), result = 0;

	for (size_t i = 0; i < count_members(members); i++) {
		int r = sync_mount(call, members_of(members)[i].mountpoint);
		if (result >= 0 && r != 0)
			result = r;
	}
	meter_stop(meter);
	return result < 0 || code == 0 ? result : code;
}

int command_batch(struct call *call, const char *chosen, int argc, char **argv)
{
	static const struct option options[] = { { "raw-links", no_argument, NULL, 'r' }, { 0 } };
	AUTO(members_free) struct buf members = { 0 };
	const char *file = "batch";

	for (int option; (option = next_option(argc, argv, "+", options)) != -1;) {
		if (option != 'r')
			return EXIT_USAGE;
		file = "batch.raw_links";
	}
	if (optind == argc)
		return usage_error();

	int r = find_members(call, chosen, argv + optind, argc - optind, &members);
	for (size_t i = 0; r >= 0 && i < count_members(&members); i++) {
		struct member *member = &members_of(&members)[i];
		r = member->batch = open_in_mount(call, member->mountpoint, file, O_RDONLY);
	}
	if (r < 0)
		return r;
	return run_and_sync(call, &members, argv + optind);
}
