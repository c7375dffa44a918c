/* A command's `stdin`. Like a pipe, it has no offsets and keeps nothing to read back. That of a
 * terminal never ends, and any mount may write to it. */
#include "commands.h"

#include <fcntl.h>

#include <e2bfs/base/text.h>
#include <e2bfs/item/synthetic.h>

#define NAME "stdin"

struct stdin_handle {
	struct handle handle;
	struct job *job;
	struct feed *feed; /* If it was opened for that. */
	/* The run on whose terminal it types, once there is one. Held. */
	struct job_run *_Atomic typing;
};

static struct stdin_handle *stdin_of(struct handle *handle)
{
	return CONTAINER_OF(handle, struct stdin_handle, handle);
}

static struct keyboard *keyboard_of(const struct job_run *run)
{
	const struct command_run *state = run->state;

	return state ? state->keyboard : NULL;
}

/* A writer that came before the start goes over to the terminal, so that keys reach no disk. */
static int find_terminal(struct call *call, struct stdin_handle *input)
{
	if (input->typing)
		return 0;

	AUTO_RUN *run = job_current_run(input->job);
	if (job_run_status(run) != JOB_RUNNING || !keyboard_of(run) ||
	    ((const struct command_run *)run->state)->input != input->feed)
		return 0;

	int r = feed_flush(call, input->feed);
	if (r == 0 &&
	    atomic_compare_exchange_strong(&input->typing, &(struct job_run *){ NULL }, run))
		job_run_hold(run);
	return r;
}

static ssize_t read_stdin(struct call *call, struct handle *handle, char *buffer, size_t size,
			  off_t offset)
{
	return 0;
}

static int write_stdin(struct call *call, struct handle *handle, const char *bytes, size_t size,
		       off_t offset, bool append)
{
	struct stdin_handle *input = stdin_of(handle);

	sandbox_touch(commands_of(input->job)->sandbox);
	int r = find_terminal(call, input);
	if (r < 0)
		return r;
	if (input->typing)
		return keyboard_write(call, keyboard_of(input->typing), bytes, size);
	return feed_write(call, input->feed, bytes, size);
}

static int sync_stdin(struct call *call, struct handle *handle)
{
	struct stdin_handle *input = stdin_of(handle);

	if (input->typing)
		return keyboard_flush(call, keyboard_of(input->typing));
	return feed_flush(call, input->feed);
}

/* Whoever leaves a terminal because the link is dead must not be kept waiting for it. */
static int flush_stdin(struct call *call, struct handle *handle)
{
	if (stdin_of(handle)->typing)
		return 0;
	return sync_stdin(call, handle);
}

static void release_stdin(struct call *call, struct handle *handle)
{
	AUTO_FREE struct stdin_handle *input = stdin_of(handle);

	if (input->feed)
		feed_remove_writer(input->feed);
	if (input->typing)
		job_run_drop(input->typing);
	job_drop(input->job);
}

void stdin_discard(struct job *job)
{
	struct command *command = job->state;
	struct call ignored = { 0 };

	LOCKED(&commands_of(job)->lock);
	if (command->next_input)
		feed_finish(&ignored, command->next_input);
	feed_drop(TAKE(command->next_input));
}

/* The feed, with a writer added, or NULL if the command runs without one. */
static struct feed *join_feed(struct job_run *run, int flags)
{
	struct job *job = run->job;
	struct command *command = job->state;

	if (job_run_status(run) == JOB_RUNNING) {
		const struct command_run *state = run->state;
		return state && state->input && feed_add_writer(state->input) ? state->input : NULL;
	}

	if (flags & O_TRUNC)
		stdin_discard(job);
	LOCKED(&commands_of(job)->lock);
	if (!command->next_input)
		command->next_input = feed_new(commands_of(job));
	feed_add_writer(command->next_input);
	return command->next_input;
}

static int open_stdin(struct call *call, struct item item, int flags, struct handle **out)
{
	static const struct handle_ops ops = {
		.read = read_stdin,
		.write = write_stdin,
		.flush = flush_stdin,
		.sync = sync_stdin,
		.release = release_stdin,
	};

	if ((flags & O_ACCMODE) == O_RDONLY) {
		*out = text_handle_new(NULL);
		return 0;
	}

	struct job *job = item.object;
	AUTO_RUN *run = job_current_run(job);
	bool types = job_run_status(run) == JOB_RUNNING && keyboard_of(run);
	struct feed *feed = types ? NULL : join_feed(run, flags);
	if (!types && !feed)
		return fail(call, -EPIPE,
			    "the input of %s has ended: open stdin before cmd, and keep it open",
			    job->name);

	struct stdin_handle *opened = NEW(struct stdin_handle);
	opened->handle = (struct handle){ .ops = &ops, .direct = true };
	opened->job = job;
	opened->feed = feed;
	if (types)
		opened->typing = TAKE(run);
	job_hold(job);
	*out = &opened->handle;
	return 0;
}

static int getattr_stdin(struct call *call, struct item item, struct attributes *out)
{
	*out = mount_attributes(commands_of(item.object)->mount, item, S_IFREG | 0600, 0);
	return 0;
}

static struct item stdin_item(struct job *job)
{
	static const struct item_ops ops = {
		.hold = job_item_hold,
		.drop = job_item_drop,
		.getattr = getattr_stdin,
		.setattr = synthetic_setattr,
		.open = open_stdin,
	};

	return (struct item){ .ops = &ops, .object = job };
}

int stdin_lookup(struct call *call, struct job *job, const char *name, struct entry *out)
{
	if (streq(name, NAME))
		return item_enter(call, stdin_item(job), out);
	return -ENOENT;
}

int stdin_list(struct call *call, struct job *job, struct listing *out)
{
	listing_add(out, NAME, item_inode(stdin_item(job)), S_IFREG);
	return 0;
}

int stdin_unlink(struct call *call, struct job *job, const char *name)
{
	stdin_discard(job);
	return 0;
}
