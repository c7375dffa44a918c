/* code/: jobs that are cells for the sandbox's code interpreter. */
#include <fcntl.h>
#include <sys/param.h>

#include <e2bfs/base/env_file.h>
#include <e2bfs/base/text.h>
#include <e2bfs/e2b/interpreter.h>
#include <e2bfs/item/synthetic.h>
#include <e2bfs/jobs/cell_output.h>
#include <e2bfs/jobs/job.h>

#define RESULTS "results"

enum {
	SOURCE = JOB_TRIGGER,
	LANGUAGE,
	CONTEXT
};
enum {
	STDOUT,
	STDERR
};

struct reading {
	struct call *call;
	struct job_run *run;
	struct cell_output *output;
};

static void prepare(struct job_run *run)
{
	run->state = cell_results_new(job_directory_mount(run->job->directory)->logs);
}

/* NULL until the run has started. */
static struct cell_results *results_of(struct job_run *run)
{
	return job_run_status(run) == JOB_NEW ? NULL : run->state;
}

static int take_reply(void *context, const char *bytes, size_t length)
{
	const struct reading *reading = context;
	int r = cell_output_decode(reading->call, reading->output, bytes, length);

	job_run_grew(reading->run);
	return r < 0 ? fail(reading->call, r, "the cell was interrupted: %s", reading->call->why)
		     : 0;
}

static int execute(struct call *call, struct job_run *run, struct cell_output *output)
{
	const char *source = buf_text(&run->inputs[SOURCE]);
	size_t length = run->inputs[SOURCE].length, mark = byte_order_mark_length(source, length);
	AUTO_FREE char *language = job_run_trimmed_input(run, LANGUAGE);
	AUTO_FREE char *context = job_run_trimmed_input(run, CONTEXT);
	const struct execution execution = {
		.code = source + mark,
		.length = length - mark,
		.language = language,
		.context_name = context,
		.take = take_reply,
		.context = &(struct reading){ call, run, output },
	};

	return interpreter_execute(call, job_directory_context(run->job->directory), &execution);
}

static int run_cell(struct call *call, struct job_run *run)
{
	AUTO(cell_output_freep)
	struct cell_output *output =
		cell_output_new(run->logs[STDOUT], run->logs[STDERR], run->state);
	int r = job_sync_files(call, run);
	if (r == 0)
		r = execute(call, run, output);
	const char *error = cell_output_error(output);

	if (error)
		job_run_set_error(run, error);
	if (cell_output_has_ended(output))
		return error ? 1 : 0;
	if (r == 0)
		r = fail(call, -EPIPE,
			 "the code interpreter's reply broke off, so the cell's end is "
			 "unknown; it is "
			 "not run again");
	return r;
}

/* A result is an item of its run, with its index as the tag. */

struct result_handle {
	struct handle handle;
	struct job_run *run;
	struct result_file file;
};

static struct result_file file_of(struct item item)
{
	struct result_file file = { 0 };

	cell_results_get(((struct job_run *)item.object)->state, item.tag, &file);
	return file;
}

static void hold_result(struct item item)
{
	job_run_hold(item.object);
}

static void drop_result(struct item item)
{
	job_run_drop(item.object);
}

static struct attributes attributes_in(struct job_run *run, struct item item, mode_t mode,
				       off_t size)
{
	struct attributes attributes =
		mount_attributes(job_directory_mount(run->job->directory), item, mode, size);

	attributes.stat.st_mtim = attributes.stat.st_ctim = job_run_changed(run);
	return attributes;
}

static int getattr_result(struct call *call, struct item item, struct attributes *out)
{
	*out = attributes_in(item.object, item, S_IFREG | 0600, (off_t)file_of(item).size);
	return 0;
}

static ssize_t read_result(struct call *call, struct handle *handle, char *buffer, size_t size,
			   off_t offset)
{
	const struct result_handle *result = CONTAINER_OF(handle, struct result_handle, handle);
	uint64_t start = MIN((uint64_t)offset, result->file.size);

	return chunk_log_read(call, cell_results_log(result->run->state), buffer,
			      MIN(size, result->file.size - start), result->file.offset + start);
}

static void release_result(struct call *call, struct handle *handle)
{
	struct result_handle *result = CONTAINER_OF(handle, struct result_handle, handle);

	job_run_drop(result->run);
	free(result);
}

static int open_result(struct call *call, struct item item, int flags, struct handle **out)
{
	static const struct handle_ops ops = { .read = read_result, .release = release_result };

	if ((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC)
		return -EACCES;

	struct result_handle *result = NEW(struct result_handle);
	*result = (struct result_handle){ { .ops = &ops }, item.object, file_of(item) };
	job_run_hold(result->run);
	*out = &result->handle;
	return 0;
}

static struct item result_item(struct job_run *run, unsigned index)
{
	static const struct item_ops ops = {
		.hold = hold_result,
		.drop = drop_result,
		.getattr = getattr_result,
		.open = open_result,
	};

	return (struct item){ &ops, run, index };
}

/* results/ is an item of the job, and shows its latest run. */

static int getattr_results(struct call *call, struct item item, struct attributes *out)
{
	AUTO_RUN *run = job_current_run(item.object);

	*out = attributes_in(run, item, S_IFDIR | 0700, 0);
	return 0;
}

static int lookup_result(struct call *call, struct item item, const char *name, struct entry *out)
{
	AUTO_RUN *run = job_current_run(item.object);
	unsigned index;

	if (!results_of(run) || !cell_results_find(run->state, name, &index))
		return -ENOENT;
	return item_enter(call, result_item(run, index), out);
}

static int list_results(struct call *call, struct item item, struct listing *out)
{
	AUTO_RUN *run = job_current_run(item.object);
	struct result_file file;

	for (unsigned i = 0; results_of(run) && cell_results_get(run->state, i, &file); i++)
		listing_add(out, file.name, item_inode(result_item(run, i)), S_IFREG);
	return 0;
}

/* Lets rm -r pass. They go with their job. */
static int unlink_result(struct call *call, struct item item, const char *name)
{
	AUTO_RUN *run = job_current_run(item.object);

	return job_run_status(run) == JOB_RUNNING ? -EBUSY : 0;
}

static struct item results_item(struct job *job)
{
	static const struct item_ops ops = {
		.hold = job_item_hold,
		.drop = job_item_drop,
		.getattr = getattr_results,
		.lookup = lookup_result,
		.list = list_results,
		.unlink = unlink_result,
	};

	return (struct item){ .ops = &ops, .object = job };
}

static int lookup_extra(struct call *call, struct job *job, const char *name, struct entry *out)
{
	if (streq(name, RESULTS))
		return item_enter(call, results_item(job), out);
	return -ENOENT;
}

static int list_extras(struct call *call, struct job *job, struct listing *out)
{
	listing_add(out, RESULTS, item_inode(results_item(job)), S_IFDIR);
	return 0;
}

static int rmdir_extra(struct call *call, struct job *job, const char *name)
{
	return 0;
}

static void free_interpreter(void *context)
{
	interpreter_free(context);
}

static void free_results(void *state)
{
	cell_results_free(state);
}

struct job_directory *cells_new(struct mount *mount, struct sandbox *sandbox,
				const struct interpreter_address *address)
{
	static const struct job_kind kind = {
		.inputs = { [SOURCE] = "source", [LANGUAGE] = "language", [CONTEXT] = "context" },
		.logs = { [STDOUT] = "stdout", [STDERR] = "stderr" },
		.extras = { .lookup = lookup_extra, .list = list_extras, .rmdir = rmdir_extra },
		.run = run_cell,
		.prepare = prepare,
		.free_context = free_interpreter,
		.free_run_state = free_results,
	};

	return job_directory_new(mount, sandbox, &kind,
				 interpreter_new(sandbox->envd, address->url ?: sandbox->envd->url,
						 address->traffic_token, mount->options.outage));
}
