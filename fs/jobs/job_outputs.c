/* What a run shows: its logs, the short texts, the files that block, and `signal`. */
#include "job_private.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/item/synthetic.h>

#define EXIT_CODE_SIZE 16

struct output_handle {
	struct handle handle;
	/* As it was at the open. Files that block stay with it; the rest show the job's latest. */
	struct job_run *run;
	enum job_file file;
	struct handle *lines; /* Of `signal`. */
};

static struct output_handle *output_of(struct handle *handle)
{
	return CONTAINER_OF(handle, struct output_handle, handle);
}

static bool blocks(enum job_file file)
{
	return file >= FILE_WAIT;
}

static bool is_log(enum job_file file)
{
	return file >= FILE_LOG && file < FILE_NOTE;
}

/* Needs the lock, and lasts as long. */
static const char *text_of(const struct job_run *run, enum job_file file,
			   char scratch[static EXIT_CODE_SIZE])
{
	*scratch = '\0';
	if (file == FILE_ERROR)
		return run->error ?: "";
	if (file >= FILE_NOTE && file < FILE_STATUS)
		return run->notes[file - FILE_NOTE] ?: "";
	if (file == FILE_STATUS)
		snprintf(scratch, EXIT_CODE_SIZE, "%s\n", job_status_word(run->status));
	if ((file == FILE_EXIT_CODE || file == FILE_WAIT) && job_run_has_ended(run))
		snprintf(scratch, EXIT_CODE_SIZE, "%d\n", run->exit_code);
	return scratch;
}

off_t job_output_size(struct job *job, enum job_file file)
{
	char scratch[EXIT_CODE_SIZE];

	if (is_log(file))
		return (off_t)chunk_log_size(job->run->logs[file - FILE_LOG]);
	return blocks(file) ? 0 : (off_t)strlen(text_of(job->run, file, scratch));
}

void job_look_at(struct job *job, enum job_file file)
{
	if (is_log(file) && job->directory->kind->look)
		job->directory->kind->look(job);
}

static bool has_ended(struct job_run *run)
{
	LOCKED(&run->job->directory->lock);
	return job_run_has_ended(run);
}

static ssize_t read_exit_code(struct job_run *run, char *buffer, size_t size, off_t offset)
{
	char scratch[EXIT_CODE_SIZE];

	LOCKED(&run->job->directory->lock);
	const char *text = text_of(run, FILE_WAIT, scratch);
	if (!*text)
		return -EWOULDBLOCK;

	text += MIN((size_t)offset, strlen(text));
	size = MIN(size, strlen(text));
	memcpy(buffer, text, size);
	return (ssize_t)size;
}

static ssize_t read_output(struct call *call, struct handle *handle, char *buffer, size_t size,
			   off_t offset)
{
	const struct output_handle *output = output_of(handle);

	if (output->file == FILE_SIGNAL)
		return 0;
	if (output->file == FILE_WAIT)
		return read_exit_code(output->run, buffer, size, offset);
	if (is_log(output->file)) {
		AUTO_RUN *run = job_current_run(output->run->job);
		job_look_at(run->job, output->file);
		return chunk_log_read(call, run->logs[output->file - FILE_LOG], buffer, size,
				      offset);
	}

	/* Asked first, since the last bytes come just before the end. */
	bool ended = has_ended(output->run);
	ssize_t length = chunk_log_read(call, output->run->logs[output->file - FILE_FOLLOW], buffer,
					size, offset);
	return length == 0 && !ended ? -EWOULDBLOCK : length;
}

/* 0 for none. */
static int parse_signal(const char *line)
{
	line += strspn(line, " \t");

	AUTO_FREE char *word = xstrndup(line, strcspn(line, " \t"));
	const char *rest = line + strlen(word);
	const char *name = word + (strncasecmp(word, "SIG", 3) == 0 ? 3 : 0);
	uint64_t number;

	if (rest[strspn(rest, " \t")])
		return 0;
	if (parse_u64(word, &number))
		return number < NSIG ? (int)number : 0;
	for (int signal = 1; signal < NSIG; signal++)
		if (sigabbrev_np(signal) && strcasecmp(name, sigabbrev_np(signal)) == 0)
			return signal;
	return 0;
}

static int send_signal(struct call *call, void *context, const char *line)
{
	struct job *job = context;
	int signal = parse_signal(line);

	if (!signal)
		return fail(call, -EINVAL,
			    "'%.40s' is not a signal: write INT, TERM, KILL or a number", line);

	AUTO_RUN *run = job_current_run(job);
	enum job_status status = job_run_status(run);
	if (status != JOB_NEW && job->directory->kind->signal)
		return job->directory->kind->signal(call, run, signal);
	if (status != JOB_RUNNING)
		return -ESRCH;
	if (!job_signal_ends(signal))
		return fail(call, -EINVAL, "%s can only be cancelled: write INT, TERM or KILL",
			    job->name);
	job_run_cancel(run, signal);
	return 0;
}

bool job_signal_ends(int signal)
{
	return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGKILL ||
	       signal == SIGTERM;
}

static int write_output(struct call *call, struct handle *handle, const char *bytes, size_t size,
			off_t offset, bool append)
{
	struct handle *lines = output_of(handle)->lines;

	if (lines)
		return lines->ops->write(call, lines, bytes, size, offset, append);
	return -EBADF;
}

static int flush_output(struct call *call, struct handle *handle)
{
	struct handle *lines = output_of(handle)->lines;

	if (lines)
		return lines->ops->flush(call, lines);
	return 0;
}

static void tell_watch(const struct output_handle *output, int change)
{
	const struct job_kind *kind = output->run->job->directory->kind;

	if (kind->watch && output->file != FILE_SIGNAL)
		kind->watch(output->run, change);
}

static void release_output(struct call *call, struct handle *handle)
{
	struct output_handle *output = output_of(handle);

	tell_watch(output, -1);
	if (output->lines)
		output->lines->ops->release(call, output->lines);
	job_run_drop(output->run);
	free(output);
}

static struct handle *open_text(struct job_run *run, enum job_file file)
{
	char scratch[EXIT_CODE_SIZE];
	struct buf text = { 0 };

	LOCKED(&run->job->directory->lock);
	buf_puts(&text, text_of(run, file, scratch));
	return text_handle_new(&text);
}

int job_open_output(struct call *call, struct job *job, enum job_file file, int flags,
		    struct handle **out)
{
	static const struct handle_ops ops = {
		.read = read_output,
		.write = write_output,
		.flush = flush_output,
		.release = release_output,
	};

	if (((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC) && file != FILE_SIGNAL)
		return -EACCES;

	AUTO_RUN *run = job_current_run(job);
	if (file >= FILE_NOTE && file < FILE_SIGNAL) {
		*out = open_text(run, file);
		return 0;
	}

	struct output_handle *output = NEW(struct output_handle);
	output->handle = (struct handle){ .ops = &ops, .direct = true };
	output->run = TAKE(run);
	output->file = file;
	if (file == FILE_SIGNAL)
		output->lines = control_handle_new(send_signal, job, NULL);
	tell_watch(output, +1);
	*out = &output->handle;
	return 0;
}
