/* templates/: builds as jobs, each with a context that is stored or linked. */
#include "templates_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>
#include <e2bfs/jobs/template.h>

#define CONTEXT "context"

enum {
	NOTE_TEMPLATE_ID,
	NOTE_BUILD_ID,
};

static struct template_store *store_of(const struct job *job)
{
	return job_directory_context(job->directory);
}

static int lookup_context(struct call *call, struct job *job, const char *name, struct entry *out)
{
	AUTO_STORED_NODE *node = stored_node_of_job(store_of(job), job);
	struct item home = stored_item(node);

	return home.ops->lookup(call, home, name, out);
}

static int list_context(struct call *call, struct job *job, struct listing *out)
{
	AUTO_STORED_NODE *node = stored_node_of_job(store_of(job), job);
	struct item home = stored_item(node);

	int r = home.ops->list(call, home, out);
	if (r == -ENOENT)
		return 0;
	return r;
}

/* 0 if there is no such name. */
static mode_t type_of(struct job *job, const char *name)
{
	AUTO_STORED_NODE *node = stored_node_of_job(store_of(job), job);
	AUTO_CLOSE int home = stored_node_open(node);
	struct stat status;

	if (home < 0 || fstatat(home, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	return status.st_mode & S_IFMT;
}

/* Any link is taken here. The build judges it, since only a job can give its caller a sentence. */
static int make_context(struct call *call, struct job *job, const char *name,
			const struct new_node *what, struct entry *out)
{
	AUTO_STORED_NODE *node = stored_node_of_job(store_of(job), job);
	struct item home = stored_item(node);

	bool is_context = streq(name, CONTEXT) && (S_ISDIR(what->mode) || S_ISLNK(what->mode));
	/* ln -sfn makes the new link under a name of its own, and renames it over the old. */
	bool may_replace_context = S_ISLNK(what->mode) && S_ISLNK(type_of(job, CONTEXT));

	if (!is_context && !may_replace_context)
		return fail(call, -EPERM,
			    "a template's files go in a directory or link named " CONTEXT);
	return home.ops->make(call, home, name, what, out);
}

static int rename_context(struct call *call, struct job *job, const char *name,
			  const char *new_name, unsigned flags)
{
	AUTO_STORED_NODE *node = stored_node_of_job(store_of(job), job);

	if (!streq(new_name, CONTEXT) || flags & RENAME_EXCHANGE)
		return -EPERM;
	return stored_node_rename(node, name, node, new_name, flags);
}

static int remove_context(struct job *job, const char *name, int flags)
{
	AUTO_STORED_NODE *node = stored_node_of_job(store_of(job), job);

	return stored_node_remove(node, name, flags);
}

static int unlink_context(struct call *call, struct job *job, const char *name)
{
	return remove_context(job, name, 0);
}

static int rmdir_context(struct call *call, struct job *job, const char *name)
{
	return remove_context(job, name, AT_REMOVEDIR);
}

static int make_template(struct call *call, struct job *job)
{
	struct template_store *store = store_of(job);

	int r = template_check_name(call, job->name);
	if (r == 0)
		r = template_store_open(call, store);
	if (r == 0 && mkdirat(store->fd, job->name, 0700) < 0)
		return -errno;
	return r;
}

static int remove_template(struct call *call, struct job *job)
{
	if (unlinkat(store_of(job)->fd, job->name, AT_REMOVEDIR) < 0 && errno != ENOENT)
		return -errno;
	return 0;
}

/* Lists or forgets a template, as the store has it or not: other mounts share the store. */
static void reconcile(struct job_directory *directory, const char *name)
{
	const struct template_store *store = job_directory_context(directory);
	AUTO_JOB *job = job_find(directory, name);
	struct call quiet = { 0 };
	struct stat status;

	bool stored = template_check_name(&quiet, name) == 0 &&
		      fstatat(store->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		      S_ISDIR(status.st_mode);
	if (job && !stored) {
		job_forget(job);
	} else if (stored && !job) {
		job = job_new(directory, name);
		job_show(job, NULL);
	}
}

static void reconcile_job(void *context, struct job *job)
{
	reconcile(job->directory, job->name);
}

static int refresh_templates(struct call *call, struct job_directory *directory, const char *name)
{
	struct template_store *store = job_directory_context(directory);

	int r = template_store_open(call, store);
	if (r < 0)
		return r;
	if (name) {
		reconcile(directory, name);
		return 0;
	}

	AUTO_DIR *stream = opendir(store->path);
	for (const struct dirent *entry; stream && (entry = readdir(stream));)
		reconcile(directory, entry->d_name);
	job_each(directory, reconcile_job, NULL);
	return 0;
}

static void log_line(void *context, const char *text)
{
	AUTO_FREE char *line = xasprintf("%s\n", text);
	struct call quiet = { 0 };

	/* A full log is no reason to abandon a build. */
	job_run_write(&quiet, context, 0, line, strlen(line));
}

static void note_ids(void *context, const char *template_id, const char *build_id)
{
	job_run_set_note(context, NOTE_TEMPLATE_ID, template_id);
	job_run_set_note(context, NOTE_BUILD_ID, build_id);
}

/* Gives the context's absolute path, which the caller owns. Returns 1 if it is a link's target. */
static int locate_context(struct call *call, const struct job *job, char **out)
{
	AUTO_FREE char *path = xasprintf("%s/%s/" CONTEXT, store_of(job)->path, job->name);
	char target[PATH_MAX] = "";

	if (readlink(path, target, sizeof(target) - 1) < 0 && errno != EINVAL)
		return fail(call, -errno,
			    "there is no context: copy a directory to templates/%s/" CONTEXT
			    ", or make that a link to one",
			    job->name);
	if (*target && *target != '/')
		return fail(call, -EINVAL,
			    "the context is a relative link, to %.200s: link to an absolute path, "
			    "such as \"$PWD\"",
			    target);

	*out = *target ? xstrdup(target) : TAKE(path);
	return *target != '\0';
}

static int build(struct call *call, struct job_run *run)
{
	const struct mount *mount = store_of(run->job)->mount;
	const struct buf *input = &run->inputs[JOB_TRIGGER];
	AUTO_TEMPLATE_SETTINGS settings = { 0 };
	AUTO_FREE char *context = NULL;

	int r = template_settings_parse(call, &settings, buf_text(input), input->length);
	if (r == 0)
		r = locate_context(call, run->job, &context);
	if (r < 0)
		return r;

	struct template_request request = {
		.name = run->job->name,
		.settings = &settings,
		.context = context,
		.context_is_closed = r == 0,
		.mountpoint = mount->mountpoint,
		.outage = mount->options.outage,
	};
	struct template_observer observer = { .line = log_line, .named = note_ids, .context = run };
	return template_build(call, mount->api, &request, &observer);
}

static int run_build(struct call *call, struct job_run *run)
{
	int r = build(call, run);
	AUTO_BUF line = { 0 };

	if (r > 0)
		job_run_set_error(run, call->why);
	/* Whoever follows the log should not have to look elsewhere for the cause. */
	if (r != 0) {
		buf_puts(&line, "error: ");
		buf_add_printable(&line, call_cause(call, r), strlen(call_cause(call, r)));
		log_line(run, line.data);
	}
	return r;
}

static void free_store(void *context)
{
	template_store_free(context);
}

struct job_directory *templates_new(struct mount *mount)
{
	static const struct job_kind kind = {
		.inputs = { "build" },
		.logs = { "log" },
		.notes = { [NOTE_TEMPLATE_ID] = "template_id", [NOTE_BUILD_ID] = "build_id" },
		.extras = {
			.lookup = lookup_context,
			.list = list_context,
			.make = make_context,
			.unlink = unlink_context,
			.rmdir = rmdir_context,
			.rename = rename_context,
		},
		.run = run_build,
		.make = make_template,
		.remove = remove_template,
		.refresh = refresh_templates,
		.free_context = free_store,
	};

	return job_directory_new(mount, NULL, &kind, template_store_new(mount));
}
