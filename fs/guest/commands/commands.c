#include "commands.h"

#include <dirent.h>
#include <sys/stat.h>

#include <e2bfs/base/localfs.h>

#include "handlers.h"
#include "orders.h"
#include "spool.h"

/* Up to here, listing them all costs little more than the round trip that it may save. */
#define FEW_COMMANDS 256

static int add_entry(const char *spool, struct errand *errand, const char *name)
{
	struct command_entry entry = { .name = name };
	uint64_t run = run_named(spool, name);
	AUTO_BUF bytes = { 0 };

	if (!run)
		return 0;
	run_read_state(spool, run, &entry.state);
	if (entry.state.phase == COMMAND_DELETED)
		return 0;
	wire_command_entry(WIRE_WRITER(&bytes), &entry);
	return errand_add(errand, bytes.data, bytes.length);
}

static bool has_few_entries(DIR *directory)
{
	size_t count = 0;

	while (count <= FEW_COMMANDS && readdir(directory))
		count++;
	rewinddir(directory);
	return count <= FEW_COMMANDS;
}

static int serve_list(const char *spool, struct errand *errand)
{
	AUTO_FREE char *path = xasprintf("%s/commands", spool);
	const char *name;

	wire_name(&errand->arguments, &name);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;

	AUTO_DIR *names = opendir(path);
	if (!names && errno != ENOENT)
		return fail(&errand->call, -errno, "cannot list %s (%m)", path);

	bool whole = !names || !*name || has_few_entries(names);
	wire_bool(WIRE_WRITER(&errand->reply), &whole);
	if (!whole)
		return add_entry(spool, errand, name);
	for (const struct dirent *entry; r == 0 && names && (entry = readdir(names));)
		r = add_entry(spool, errand, entry->d_name);
	return r;
}

static int serve_remove(const char *spool, struct errand *errand)
{
	struct command_removal removal;

	wire_command_removal(&errand->arguments, &removal);
	int r = errand_check_arguments(errand);
	if (r == 0)
		r = name_give(spool, removal.name, 0);
	if (r == 0 && removal.run)
		run_remove(spool, removal.run);
	return r;
}

/* The supervisor does it if it can, since this process may be killed between receipt and signal. */
static int serve_signal(const char *spool, struct errand *errand)
{
	struct order order = { .kind = ORDER_SIGNAL };
	struct command_signal signal;

	wire_command_signal(&errand->arguments, &signal);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;

	order.id = signal.receipt;
	order.signal = signal.number;
	if (order_give(spool, signal.run, &order) >= 0)
		return 0;
	return run_signal(spool, &signal);
}

static int serve_log(const char *spool, struct errand *errand)
{
	struct command_read read;
	struct stat status;

	wire_command_read(&errand->arguments, &read);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;

	AUTO_CLOSE int log = run_open_log(spool, read.run, read.log);
	if (log < 0)
		return -errno;
	ssize_t count = errand_add_from(errand, log, (off_t)read.offset, read.length);
	if (count < 0)
		return (int)count;
	if (fstat(log, &status) < 0)
		return -errno;
	wire_number(WIRE_WRITER(&errand->reply), status.st_size, INT64_MAX);
	return 0;
}

int guest_commands_serve(struct guest_commands *commands, enum request_kind kind,
			 struct errand *errand)
{
	const char *spool = commands->premises->spool;

	if (make_private(spool) == -EACCES)
		return fail(&errand->call, -EACCES, "%s belongs to another user", spool);

	switch (kind) {
	case REQUEST_COMMAND_START:
		return serve_command_start(commands->premises, errand);
	case REQUEST_COMMAND_FOLLOW:
		return serve_command_follow(commands, errand);
	case REQUEST_COMMAND_LIST:
		return serve_list(spool, errand);
	case REQUEST_COMMAND_REMOVE:
		return serve_remove(spool, errand);
	case REQUEST_COMMAND_SIGNAL:
		return serve_signal(spool, errand);
	case REQUEST_COMMAND_INPUT:
		return serve_command_input(spool, errand);
	case REQUEST_COMMAND_DISCARD:
		return serve_command_discard(spool, errand);
	case REQUEST_COMMAND_READ:
		return serve_log(spool, errand);
	case REQUEST_COMMAND_KEYS:
		return serve_command_keys(spool, errand);
	case REQUEST_COMMAND_RESIZE:
		return serve_command_resize(spool, errand);
	default:
		return -EPROTO;
	}
}
