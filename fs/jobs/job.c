#include "job_private.h"

#include <sys/param.h>

#include <e2bfs/base/env_file.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/files/files.h>

/* How long a look waits for the release that may follow a close of the trigger, in seconds: from
 * that close, and from the look's own arrival. */
#define RELEASE_AFTER_CLOSE 1.0
#define RELEASE_AFTER_LOOK 0.05

const char *job_status_word(enum job_status status)
{
	static const char *const words[] = { "new", "running", "exited", "failed" };

	return words[status];
}

bool job_run_has_ended(const struct job_run *run)
{
	return run->status == JOB_EXITED || run->status == JOB_FAILED;
}

/* The reference that it starts with does not hold the job, since it may be the job's own. */
static struct job_run *make_run(struct job *job, enum job_status status)
{
	struct job_run *run = NEW(struct job_run);

	run->job = job;
	run->references = 1;
	run->status = status;
	run->changed = wall_now();
	run->call.stop = &job->directory->stopping;
	for (size_t i = 0; i < JOB_MAX_LOGS; i++)
		run->logs[i] = chunk_log_new(job->directory->mount->logs);
	return run;
}

static void unreference_run(struct job_run *run)
{
	if (--run->references)
		return;

	for (size_t i = 0; i < JOB_MAX_LOGS; i++)
		chunk_log_free(run->logs[i]);
	for (size_t i = 0; i < JOB_MAX_NOTES; i++)
		free(run->notes[i]);
	if (run->state && run->job->directory->kind->free_run_state)
		run->job->directory->kind->free_run_state(run->state);
	free(run->error);
	free(run);
}

size_t job_input_size(const struct job_input *input)
{
	return input->shelved ? chunk_log_size(input->shelved) : input->text.length;
}

void job_input_clear(struct job_input *input)
{
	buf_free(&input->text);
	chunk_log_free(TAKE(input->shelved));
}

static void unreference_job(struct job *job)
{
	if (--job->references)
		return;

	unreference_run(job->run);
	if (job->state && job->directory->kind->free_job_state)
		job->directory->kind->free_job_state(job->state);
	for (size_t i = 0; i < JOB_MAX_INPUTS; i++)
		job_input_clear(&job->inputs[i]);
	free(job->name);
	free(job);
}

void job_hold(struct job *job)
{
	job->references++;
	job->directory->holds++;
}

void job_drop(struct job *job)
{
	struct job_directory *directory = job->directory;

	unreference_job(job);
	directory->holds--;
}

void job_item_hold(struct item item)
{
	job_hold(item.object);
}

void job_item_drop(struct item item)
{
	job_drop(item.object);
}

void job_run_hold(struct job_run *run)
{
	run->references++;
	job_hold(run->job);
}

void job_run_drop(struct job_run *run)
{
	struct job *job = run->job;

	unreference_run(run);
	job_drop(job);
}

struct job *job_new(struct job_directory *directory, const char *name)
{
	struct job *job = NEW(struct job);

	job->directory = directory;
	job->name = xstrdup(name);
	job->changed = wall_now();
	job->run = make_run(job, JOB_NEW);
	job_hold(job);
	return job;
}

struct job_run *job_run_new(struct job *job)
{
	job_hold(job);
	return make_run(job, JOB_RUNNING);
}

/* The kernel does not say which close is the last. It queues a release before the last one returns,
 * though, and so before any look that follows it: that look need only let the release's thread
 * catch up. A close that was not the last costs the look a short wait for nothing. */
void job_settle(struct job *job)
{
	struct job_directory *directory = job->directory;
	double end = MAX(job->trigger_closed_at + RELEASE_AFTER_CLOSE,
			 monotonic_now() + RELEASE_AFTER_LOOK);

	while (job->trigger_closers && monotonic_now() < end)
		cond_wait_for(&directory->changed, &directory->lock, RELEASE_AFTER_LOOK);
}

struct job_run *job_current_run(struct job *job)
{
	LOCKED(&job->directory->lock);
	job_settle(job);
	job_run_hold(job->run);
	return job->run;
}

enum job_status job_run_status(struct job_run *run)
{
	LOCKED(&run->job->directory->lock);
	return run->status;
}

struct timespec job_run_changed(struct job_run *run)
{
	LOCKED(&run->job->directory->lock);
	return run->changed;
}

bool job_has_ended(struct job *job)
{
	LOCKED(&job->directory->lock);
	return job_run_has_ended(job->run);
}

void job_run_forget_inputs(struct job_run *run)
{
	for (size_t i = 0; i < JOB_MAX_INPUTS; i++)
		buf_free(&run->inputs[i]);
}

int job_sync_files(struct call *call, struct job_run *run)
{
	AUTO_BUF failures = { 0 };

	/* All else that a run does is background work. */
	call->pid = run->starter;
	int r = files_sync(call, run->job->directory->sandbox->files, &failures);
	call->pid = 0;
	if (r == 0)
		return 0;
	if (failures.length == 0)
		return fail(call, r, "not started, since earlier changes have not arrived: %s",
			    call_cause(call, r));
	job_run_set_error(run, failures.data);
	return fail(call, r, "not started, since earlier changes to files failed:");
}

void job_run_grew(struct job_run *run)
{
	struct job_directory *directory = run->job->directory;

	LOCKED(&directory->lock);
	run->changed = wall_now();
	mount_wake(directory->mount, run->job);
}

int job_run_write(struct call *call, struct job_run *run, unsigned log, const void *bytes,
		  size_t length)
{
	int r = chunk_log_append(call, run->logs[log], bytes, length);

	job_run_grew(run);
	return r;
}

static void set_text(char **place, const char *text)
{
	free(*place);
	*place = xasprintf("%s%s", text, !*text || ends_with(text, "\n") ? "" : "\n");
}

void job_run_set_note(struct job_run *run, unsigned note, const char *text)
{
	LOCKED(&run->job->directory->lock);
	set_text(&run->notes[note], text);
}

void job_run_set_error(struct job_run *run, const char *text)
{
	LOCKED(&run->job->directory->lock);
	set_text(&run->error, text);
}

char *job_run_trimmed_input(const struct job_run *run, unsigned input)
{
	const char *text = buf_text(&run->inputs[input]);

	text += byte_order_mark_length(text, strlen(text));
	text += strspn(text, " \t\r\n");

	size_t length = strlen(text);
	while (length && strchr(" \t\r\n", text[length - 1]))
		length--;
	return xstrndup(text, length);
}

void job_run_cancel(struct job_run *run, int signal)
{
	LOCKED(&run->job->directory->lock);
	run->cancelled_by = run->cancelled_by ?: signal;
	call_cancel(&run->call);
}

static void end_run(struct job_run *run, int result, const char *why)
{
	if (job_run_has_ended(run))
		return;

	if (result < 0 && run->cancelled_by)
		result = 128 + run->cancelled_by;
	if (result < 0) {
		AUTO_BUF text = { 0 };
		buf_add_printable(&text, why, strlen(why));
		buf_printf(&text, "\n%s", run->error ?: "");
		set_text(&run->error, text.data);
	}
	run->status = result < 0 ? JOB_FAILED : JOB_EXITED;
	run->exit_code = result < 0 ? JOB_EXIT_FAILED : result;
	run->changed = wall_now();
	mount_wake(run->job->directory->mount, run->job);
}

void job_run_end(struct job_run *run, int result, const char *why)
{
	LOCKED(&run->job->directory->lock);
	end_run(run, result, why);
}

static void do_work(void *context)
{
	AUTO_RUN *run = context;
	struct job_directory *directory = run->job->directory;
	struct sandbox *sandbox = directory->sandbox;
	int result = run->work(&run->call, run);

	job_run_forget_inputs(run);
	if (sandbox) {
		files_expire(sandbox->files);
		mount_expire_all(directory->mount);
		sandbox_touch(sandbox);
		sandbox->running_jobs--;
	}
	if (result < 0 && call_check(&run->call) == 0)
		log_warning("the job %s failed: %s", run->job->name,
			    call_cause(&run->call, result));
	job_run_end(run, result, result < 0 ? call_cause(&run->call, result) : NULL);
}

void job_run_resume(struct job_run *run, int (*work)(struct call *call, struct job_run *run))
{
	struct job_directory *directory = run->job->directory;

	if (directory->sandbox)
		directory->sandbox->running_jobs++;
	run->work = work;
	job_run_hold(run);
	workers_run(directory->workers, do_work, run);
}

static int refuse_oversized(struct call *call, struct job_run *run)
{
	return fail(call, -EFBIG, "an input passes the limit of %lu MiB: put the data in a file",
		    JOB_INPUT_LIMIT >> 20);
}

/* Takes a reference to the new run, and gives the old one, held. */
static struct job_run *replace_run(struct job *job, struct job_run *run)
{
	struct job_run *old = job->run;

	job->run = run;
	job_hold(job);
	return old;
}

struct job_run *job_start(struct job *job)
{
	const struct job_kind *kind = job->directory->kind;
	/* Readers may be waiting on a new job's run already, so that one goes on. */
	struct job_run *old =
		job->run->status == JOB_NEW ? NULL : replace_run(job, make_run(job, JOB_NEW));
	struct job_run *run = job->run;

	run->status = JOB_RUNNING;
	run->changed = wall_now();
	run->starter = job->trigger_writer;
	job->unlinked = 0;
	if (job->oversized) {
		job_run_resume(run, refuse_oversized);
		return old;
	}

	for (size_t i = 0; i < JOB_MAX_INPUTS; i++)
		buf_add(&run->inputs[i], buf_text(&job->inputs[i].text),
			job->inputs[i].text.length);
	if (kind->prepare)
		kind->prepare(run);
	job_run_resume(run, kind->run);
	return old;
}

static struct job *find_job(struct job_directory *directory, const char *name)
{
	TABLE_EACH(job, &directory->names, hash_text(name, (uintptr_t)directory), struct job, slot)
		if (streq(job->name, name))
			return job;
	return NULL;
}

struct job *job_find(struct job_directory *directory, const char *name)
{
	LOCKED(&directory->lock);
	struct job *job = find_job(directory, name);
	if (job)
		job_hold(job);
	return job;
}

void job_each(struct job_directory *directory, void (*visit)(void *context, struct job *job),
	      void *context)
{
	size_t count = 0;

	pthread_mutex_lock(&directory->lock);
	AUTO_FREE struct job **jobs = xcalloc(directory->names.count + 1, sizeof(struct job *));
	LIST_EACH(job, &directory->jobs, struct job, link) {
		job_hold(job);
		jobs[count++] = job;
	}
	pthread_mutex_unlock(&directory->lock);

	for (size_t i = 0; i < count; i++) {
		visit(context, jobs[i]);
		job_drop(jobs[i]);
	}
}

static bool is_busy(const struct job *job)
{
	return job->run->status == JOB_RUNNING || job->trigger_writers || job->removing;
}

static int list_job(struct job *job)
{
	struct job_directory *directory = job->directory;

	if (find_job(directory, job->name))
		return -EEXIST;
	if (directory->names.count >= JOB_LIMIT)
		return -ENOSPC;

	table_insert(&directory->names, &job->slot, hash_text(job->name, (uintptr_t)directory));
	list_append(&directory->jobs, &job->link);
	job->listed = true;
	job->references++;
	return 0;
}

int job_show(struct job *job, struct job_run *run)
{
	AUTO_RUN *old = NULL;

	LOCKED(&job->directory->lock);
	int r = is_busy(job) ? -EBUSY : job->listed ? 0 : list_job(job);
	if (r < 0 || !run)
		return r;

	end_run(job->run, -EEXIST, "another mount has started a job of this name");
	run->references++;
	old = replace_run(job, run);
	job->unlinked = 0;
	return 0;
}

/* The caller holds the job, so the list's reference is not the last. A job that is gone stays
 * `removing`, so that nothing starts or lists it again. */
static void unlist_job(struct job *job)
{
	end_run(job->run, -ENOENT, "the job was removed");
	table_remove(&job->directory->names, &job->slot);
	list_remove(&job->link);
	job->listed = false;
	job->removing = true;
	job->references--;
}

int job_forget(struct job *job)
{
	LOCKED(&job->directory->lock);
	if (is_busy(job))
		return -EBUSY;
	if (job->listed)
		unlist_job(job);
	return 0;
}

int job_remove(struct call *call, struct job *job)
{
	struct job_directory *directory = job->directory;
	int r = 0;

	LOCKED(&directory->lock);
	job_settle(job);
	if (is_busy(job))
		return -EBUSY;

	job->removing = true;
	if (directory->kind->remove) {
		UNLOCKED(&directory->lock);
		r = directory->kind->remove(call, job);
	}
	job->removing = false;
	if (r == 0)
		unlist_job(job);
	return r;
}

void job_forget_all(struct job_directory *directory)
{
	LIST_EACH(job, &directory->jobs, struct job, link)
		unreference_job(job);
}
