/* A job's inputs, of which the trigger starts the job. They are in memory while any is open, and
 * otherwise the long ones are on the directory's shelf. */
#include "job_private.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST_UNSHELVED 1024

struct input_handle {
	struct handle handle;
	struct job *job;
	unsigned input;
	bool writes_trigger;
	atomic_bool unadjusted; /* It is the live input, and has changed. */
	bool closed;            /* And not written since, so that a release may be on its way. */
};

static struct input_handle *input_of(struct handle *handle)
{
	return CONTAINER_OF(handle, struct input_handle, handle);
}

/* Needs the lock, as the next does. What cannot be shelved stays in memory. */
static void shelve(struct job *job)
{
	for (size_t i = 0; i < JOB_MAX_INPUTS && !job->input_users; i++) {
		struct job_input *input = &job->inputs[i];
		if (input->text.length <= LONGEST_UNSHELVED)
			continue;

		input->shelved = chunk_log_new(job->directory->shelf);
		if (chunk_log_append(&(struct call){ 0 }, input->shelved, input->text.data,
				     input->text.length) == 0)
			buf_free(&input->text);
		else
			chunk_log_free(TAKE(input->shelved));
	}
}

static int unshelve(struct call *call, struct job *job)
{
	for (size_t i = 0; i < JOB_MAX_INPUTS; i++) {
		struct job_input *input = &job->inputs[i];
		if (!input->shelved)
			continue;

		size_t size = chunk_log_size(input->shelved);
		ssize_t r = chunk_log_read(call, input->shelved, buf_reserve(&input->text, size),
					   size, 0);
		if (r < 0)
			return (int)r;
		buf_truncate(&input->text, size);
		chunk_log_free(TAKE(input->shelved));
	}
	return 0;
}

void job_set_input(struct job *job, unsigned input, const void *bytes, size_t length)
{
	LOCKED(&job->directory->lock);
	job_input_clear(&job->inputs[input]);
	if (length && !(job->unlinked & 1U << input))
		buf_add(&job->inputs[input].text, bytes, length);
	shelve(job);
}

void job_defer_inputs(struct job *job)
{
	LOCKED(&job->directory->lock);
	job->inputs_elsewhere = true;
}

int job_load_inputs(struct call *call, struct job *job)
{
	struct job_directory *directory = job->directory;
	int r = 0;

	LOCKED(&directory->lock);
	while (r == 0 && job->loading_inputs)
		r = call_wait(call, &directory->changed, &directory->lock);
	if (r < 0 || !job->inputs_elsewhere)
		return r;

	job->loading_inputs = true;
	{
		UNLOCKED(&directory->lock);
		r = directory->kind->load_inputs(call, job);
	}
	job->loading_inputs = false;
	job->inputs_elsewhere = r < 0;
	pthread_cond_broadcast(&directory->changed);
	return r;
}

/* An input that lost its end must never run, so the job remembers until it is emptied. */
static int resize(struct call *call, struct job *job, unsigned input, uint64_t size)
{
	struct buf *text = &job->inputs[input].text;

	if (size > JOB_INPUT_LIMIT) {
		job->oversized |= 1U << input;
		return fail(call, -EFBIG, "%s holds %lu MiB at most: put the data in a file",
			    job->directory->kind->inputs[input], JOB_INPUT_LIMIT >> 20);
	}
	if (size > text->length)
		memset(buf_reserve(text, size - text->length), 0, size - text->length);
	buf_truncate(text, size);
	if (size == 0) {
		buf_free(text);
		job->oversized &= ~(1U << input);
	}
	job->changed = wall_now();
	return 0;
}

static int check_writable(struct job *job, unsigned input)
{
	if (job->removing)
		return -ENOENT;
	return input == JOB_TRIGGER && job->run->status == JOB_RUNNING ? -EBUSY : 0;
}

int job_resize_input(struct call *call, struct job *job, unsigned input, off_t size)
{
	int r = job_load_inputs(call, job);
	if (r < 0)
		return r;

	LOCKED(&job->directory->lock);
	job_settle(job);
	r = check_writable(job, input);
	if (r == 0)
		r = unshelve(call, job);
	if (r == 0)
		r = resize(call, job, input, size);
	shelve(job);
	return r;
}

static void set_closed(struct input_handle *input, bool closed)
{
	struct job *job = input->job;

	if (!input->writes_trigger)
		return;

	job->trigger_closers += (unsigned)closed - (unsigned)input->closed;
	input->closed = closed;
	if (closed)
		job->trigger_closed_at = monotonic_now();
	else
		pthread_cond_broadcast(&job->directory->changed);
}

static ssize_t read_input(struct call *call, struct handle *handle, char *buffer, size_t size,
			  off_t offset)
{
	const struct input_handle *input = input_of(handle);
	const struct buf *text = &input->job->inputs[input->input].text;

	LOCKED(&input->job->directory->lock);
	size_t start = MIN((size_t)offset, text->length), length = MIN(size, text->length - start);
	memcpy(buffer, buf_text(text) + start, length);
	return (ssize_t)length;
}

static int store(struct call *call, struct input_handle *input, const char *bytes, size_t size,
		 off_t offset, bool append)
{
	struct job *job = input->job;
	struct buf *text = &job->inputs[input->input].text;

	LOCKED(&job->directory->lock);
	set_closed(input, false);
	job->triggered |= input->writes_trigger;

	uint64_t start = append ? text->length : (uint64_t)offset;
	int r = resize(call, job, input->input, MAX(start + size, text->length));
	if (r == 0 && size)
		memcpy(text->data + start, bytes, size);
	return r;
}

static char *copy_text(const struct input_handle *input)
{
	LOCKED(&input->job->directory->lock);
	return xstrdup(buf_text(&input->job->inputs[input->input].text));
}

static int adjust(struct call *call, struct input_handle *input)
{
	if (!atomic_exchange(&input->unadjusted, false))
		return 0;

	AUTO_RUN *run = job_current_run(input->job);
	AUTO_FREE char *text = copy_text(input);
	if (job_run_status(run) != JOB_RUNNING)
		return 0;
	return input->job->directory->kind->adjust(call, run, text);
}

static int write_input(struct call *call, struct handle *handle, const char *bytes, size_t size,
		       off_t offset, bool append)
{
	struct input_handle *input = input_of(handle);
	const struct job_kind *kind = input->job->directory->kind;

	int r = store(call, input, bytes, size, offset, append);
	if (r < 0 || !size)
		return r;
	input->unadjusted = kind->adjust && input->input == kind->live_input;
	if (bytes[size - 1] == '\n')
		return adjust(call, input);
	return 0;
}

static int flush_input(struct call *call, struct handle *handle)
{
	struct input_handle *input = input_of(handle);
	int r = adjust(call, input);

	LOCKED(&input->job->directory->lock);
	set_closed(input, true);
	return r;
}

static void release_input(struct call *call, struct handle *handle)
{
	AUTO_FREE struct input_handle *input = input_of(handle);
	AUTO_JOB *job = input->job;
	AUTO_RUN *replaced = NULL;

	LOCKED(&job->directory->lock);
	set_closed(input, false);
	if (input->writes_trigger && --job->trigger_writers == 0 && job->triggered) {
		job->triggered = false;
		replaced = job_start(job);
	}
	job->input_users--;
	shelve(job);
}

static int begin_writing(struct call *call, struct job *job, unsigned input, int flags)
{
	int r = check_writable(job, input);

	if (r < 0)
		return r;

	job->unlinked &= ~(1U << input);
	if (input == JOB_TRIGGER) {
		job->trigger_writers++;
		job->trigger_writer = call->pid;
		/* Opening it for both may be just an editor's look. */
		job->triggered |= (flags & O_ACCMODE) == O_WRONLY || flags & O_TRUNC;
	}
	if (flags & O_TRUNC)
		return resize(call, job, input, 0);
	return 0;
}

static int begin_using(struct call *call, struct job *job, unsigned input, int flags, bool writes)
{
	LOCKED(&job->directory->lock);
	if (writes)
		job_settle(job);

	int r = unshelve(call, job);
	if (r == 0 && writes)
		r = begin_writing(call, job, input, flags);
	if (r == 0)
		job->input_users++;
	shelve(job);
	return r;
}

int job_open_input(struct call *call, struct job *job, unsigned input, int flags,
		   struct handle **out)
{
	static const struct handle_ops ops = {
		.read = read_input,
		.write = write_input,
		.flush = flush_input,
		.release = release_input,
	};
	bool writes = (flags & O_ACCMODE) != O_RDONLY || flags & O_CREAT;

	int r = job_load_inputs(call, job);
	if (r == 0)
		r = begin_using(call, job, input, flags, writes);
	if (r < 0)
		return r;

	struct input_handle *opened = NEW(struct input_handle);
	*opened = (struct input_handle){
		.handle = { .ops = &ops, .direct = true },
		.job = job,
		.input = input,
		.writes_trigger = writes && input == JOB_TRIGGER,
	};
	job_hold(job);
	*out = &opened->handle;
	return 0;
}
