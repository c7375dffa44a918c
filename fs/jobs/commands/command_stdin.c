/* A command's `stdin`. Like a pipe, it has no offsets and keeps nothing to read back. */
#include "commands.h"

#include <fcntl.h>

#include <e2bfs/base/text.h>
#include <e2bfs/item/synthetic.h>

#define NAME "stdin"

struct stdin_handle {
	struct handle handle;
	struct feed *feed;
};

static struct feed *feed_of(struct handle *handle)
{
	return CONTAINER_OF(handle, struct stdin_handle, handle)->feed;
}

static ssize_t read_stdin(struct call *call, struct handle *handle, char *buffer, size_t size,
			  off_t offset)
{
	return 0;
}

static int write_stdin(struct call *call, struct handle *handle, const char *bytes, size_t size,
		       off_t offset, bool append)
{
	return feed_write(call, feed_of(handle), bytes, size);
}

static int flush_stdin(struct call *call, struct handle *handle)
{
	return feed_flush(call, feed_of(handle));
}

static void release_stdin(struct call *call, struct handle *handle)
{
	feed_remove_writer(feed_of(handle));
	free(CONTAINER_OF(handle, struct stdin_handle, handle));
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
static struct feed *join_feed(struct job *job, int flags)
{
	struct command *command = job->state;
	AUTO_RUN *run = job_current_run(job);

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
		.sync = flush_stdin,
		.release = release_stdin,
	};

	if ((flags & O_ACCMODE) == O_RDONLY) {
		*out = text_handle_new(NULL);
		return 0;
	}

	struct feed *feed = join_feed(item.object, flags);
	if (!feed)
		return fail(call, -EPIPE,
			    "the input of %s has ended: open stdin before cmd, and keep it open",
			    ((struct job *)item.object)->name);

	struct stdin_handle *opened = NEW(struct stdin_handle);
	*opened = (struct stdin_handle){ { .ops = &ops, .direct = true }, feed };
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
	return streq(name, NAME) ? item_enter(call, stdin_item(job), out) : -ENOENT;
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
