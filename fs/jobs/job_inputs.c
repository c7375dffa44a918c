/* A job's inputs: small files in memory, of which the trigger starts the job. */
#include "job_private.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

struct input_handle {
	struct handle handle;
	struct job *job;
	unsigned input;
	bool writes_trigger;
	bool closed; /* And not written since, so that a release may be on its way. */
};

static struct input_handle *input_of(struct handle *handle)
{
	return CONTAINER_OF(handle, struct input_handle, handle);
}

void job_set_input(struct job *job, unsigned input, const void *bytes, size_t length)
{
	LOCKED(&job->directory->lock);
	buf_free(&job->inputs[input]);
	if (length && !(job->unlinked & 1U << input))
		buf_add(&job->inputs[input], bytes, length);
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
	struct buf *text = &job->inputs[input];

	if (size > JOB_INPUT_LIMIT) {
		job->oversized |= 1U << input;
		return fail(call, -EFBIG, "%s holds %lu MiB at most: put the data in a file",
			    job->directory->kind->inputs[input], JOB_INPUT_LIMIT >> 20);
	}
	if (size > text->length)
		memset(buf_reserve(text, size - text->length), 0, size - text->length);
	buf_truncate(text, size);
	if (size == 0)
		job->oversized &= ~(1U << input);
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
	return check_writable(job, input) ?: resize(call, job, input, size);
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
	const struct buf *text = &input->job->inputs[input->input];

	LOCKED(&input->job->directory->lock);
	size_t start = MIN((size_t)offset, text->length), length = MIN(size, text->length - start);
	memcpy(buffer, buf_text(text) + start, length);
	return (ssize_t)length;
}

static int write_input(struct call *call, struct handle *handle, const char *bytes, size_t size,
		       off_t offset, bool append)
{
	struct input_handle *input = input_of(handle);
	struct job *job = input->job;
	struct buf *text = &job->inputs[input->input];

	LOCKED(&job->directory->lock);
	set_closed(input, false);
	job->triggered |= input->writes_trigger;

	uint64_t start = append ? text->length : (uint64_t)offset;
	int r = resize(call, job, input->input, MAX(start + size, text->length));
	if (r == 0 && size)
		memcpy(text->data + start, bytes, size);
	return r;
}

static int flush_input(struct call *call, struct handle *handle)
{
	struct input_handle *input = input_of(handle);

	LOCKED(&input->job->directory->lock);
	set_closed(input, true);
	return 0;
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
}

static int begin_writing(struct call *call, struct job *job, unsigned input, int flags)
{
	job_settle(job);

	int r = check_writable(job, input);
	if (r < 0)
		return r;

	job->unlinked &= ~(1U << input);
	if (input == JOB_TRIGGER) {
		job->trigger_writers++;
		/* Opening it for both may be just an editor's look. */
		job->triggered |= (flags & O_ACCMODE) == O_WRONLY || flags & O_TRUNC;
	}
	return flags & O_TRUNC ? resize(call, job, input, 0) : 0;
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
	if (r == 0 && writes) {
		LOCKED(&job->directory->lock);
		r = begin_writing(call, job, input, flags);
	}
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
