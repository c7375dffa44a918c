/* What goes to a command. An input is a file in the spool, which may be of any size before the
 * command starts. Keys go straight to the supervisor, and so reach no disk. */
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "handlers.h"
#include "orders.h"
#include "spool.h"

#define INPUT_WINDOW (32L << 20)
#define LOOK_SECONDS 0.02

static int store(const char *spool, struct errand *errand, const struct command_input *input)
{
	AUTO_FREE char *path = input_path(spool, input->input);
	AUTO_FREE char *directory = xstrdup(path);
	struct stat status;

	int r = make_private(dirname(directory));
	if (r < 0)
		return r;

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	if ((uint64_t)status.st_size < input->offset)
		return fail(&errand->call, -ESTALE, "its file in the sandbox was deleted");
	return errand_write_to(errand, fd, (off_t)input->offset, errand->body_left, NULL);
}

static int await_room(const char *spool, struct errand *errand, const struct command_input *input)
{
	const struct order order = { .kind = input->last ? ORDER_INPUT_ENDS : ORDER_INPUT_GREW };

	for (;;) {
		int64_t given = order_give(spool, input->run, &order);
		if (given >= 0 && (input->last || given + INPUT_WINDOW >= (int64_t)input->offset))
			return 0;
		if (given < 0 && given != -EAGAIN)
			return (int)given;
		if (call_sleep(&errand->call, LOOK_SECONDS) < 0)
			return -EAGAIN;
	}
}

static bool has_stopped_reading(const char *spool, uint64_t run)
{
	return run && order_give(spool, run, &(struct order){ .kind = ORDER_INPUT_GREW }) == -EPIPE;
}

int serve_command_input(const char *spool, struct errand *errand)
{
	struct command_input input;

	wire_command_input(&errand->arguments, &input);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;

	r = store(spool, errand, &input);
	if (r == 0 && input.run)
		r = await_room(spool, errand, &input);
	if (r < 0 && has_stopped_reading(spool, input.run)) {
		AUTO_FREE char *path = input_path(spool, input.input);
		unlink(path);
		return -EPIPE;
	}
	return r;
}

int serve_command_discard(const char *spool, struct errand *errand)
{
	AUTO_FREE char *path = input_path(spool, wire_number(&errand->arguments, 0, UINT64_MAX));

	int r = errand_check_arguments(errand);
	if (r == 0)
		unlink(path);
	return r;
}

int serve_command_keys(const char *spool, struct errand *errand)
{
	struct command_keys keys;

	wire_command_keys(&errand->arguments, &keys);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;

	struct order order = {
		.kind = ORDER_KEYS,
		.id = keys.typist,
		.offset = keys.offset,
		.length = keys.bytes.length,
	};
	int64_t taken;

	memcpy(order.keys, keys.bytes.data, keys.bytes.length);
	while ((taken = order_give(spool, keys.run, &order)) == (int64_t)keys.offset &&
	       order.length)
		if (call_sleep(&errand->call, LOOK_SECONDS) < 0)
			return -EAGAIN;
	if (taken < 0)
		return (int)taken;
	wire_number(WIRE_WRITER(&errand->reply), taken, INT64_MAX);
	return 0;
}

int serve_command_resize(const char *spool, struct errand *errand)
{
	struct command_resize resize;

	wire_command_resize(&errand->arguments, &resize);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;
	return (int)order_give(spool, resize.run,
			       &(struct order){ .kind = ORDER_RESIZE, .size = resize.size });
}
