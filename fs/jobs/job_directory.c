/* A directory of jobs. */
#include "job_private.h"

#include <e2bfs/base/text.h>
#include <e2bfs/item/synthetic.h>

struct job_directory *job_directory_new(struct mount *mount, struct sandbox *sandbox,
					const struct job_kind *kind, void *context)
{
	struct job_directory *directory = NEW(struct job_directory);

	directory->mount = mount;
	directory->sandbox = sandbox;
	directory->kind = kind;
	directory->context = context;
	directory->workers = workers_new();
	directory->shelf = log_store_new(UINT64_MAX);
	pthread_mutex_init(&directory->lock, NULL);
	pthread_cond_init(&directory->changed, NULL);
	list_init(&directory->jobs);
	return directory;
}

void job_directory_free(struct job_directory *directory)
{
	if (!directory)
		return;

	if (directory->kind->closing)
		directory->kind->closing(directory->context);
	directory->stopping = true;
	workers_free(directory->workers);
	job_forget_all(directory);
	if (directory->kind->free_context)
		directory->kind->free_context(directory->context);
	log_store_free(directory->shelf);
	table_free(&directory->names);
	free(directory);
}

struct mount *job_directory_mount(const struct job_directory *directory)
{
	return directory->mount;
}

void *job_directory_context(const struct job_directory *directory)
{
	return directory->context;
}

void job_directory_spawn(struct job_directory *directory, void (*task)(void *context),
			 void *context)
{
	workers_run(directory->workers, task, context);
}

const atomic_bool *job_directory_stopping(const struct job_directory *directory)
{
	return &directory->stopping;
}

/* Work holds its run, and so its job. */
bool job_directory_in_use(struct job_directory *directory)
{
	return directory->holds > 0;
}

struct description {
	const char *prefix;
	json_object *array;
};

static void describe_job(void *context, struct job *job)
{
	const struct description *description = context;
	json_object *object = json_append_object(description->array);
	AUTO_FREE char *path = xasprintf("%s/%s", description->prefix, job->name);

	LOCKED(&job->directory->lock);
	job_settle(job);
	json_set_printable(object, "path", path);
	json_set_string(object, "status", job_status_word(job->run->status));
	if (job_run_has_ended(job->run))
		json_set_int(object, "exit_code", job->run->exit_code);
	else
		json_set_string(object, "exit_code", NULL);
}

void job_directory_describe(struct job_directory *directory, const char *prefix, json_object *array)
{
	job_each(directory, describe_job, &(struct description){ prefix, array });
}

static void hold_root(struct item item)
{
	((struct job_directory *)item.object)->holds++;
}

static void drop_root(struct item item)
{
	((struct job_directory *)item.object)->holds--;
}

static int getattr_root(struct call *call, struct item item, struct attributes *out)
{
	*out = fixed_attributes(((struct job_directory *)item.object)->mount, item, S_IFDIR | 0700);
	return 0;
}

static int refresh(struct call *call, struct job_directory *directory, const char *name)
{
	if (directory->sandbox)
		sandbox_touch(directory->sandbox);
	if (directory->kind->refresh)
		return directory->kind->refresh(call, directory, name);
	return 0;
}

static int lookup_job(struct call *call, struct item root, const char *name, struct entry *out)
{
	int r = refresh(call, root.object, name);
	if (r < 0)
		return r;

	AUTO_JOB *job = job_find(root.object, name);
	if (job)
		return item_enter(call, job_item(job), out);
	return -ENOENT;
}

static int list_jobs(struct call *call, struct item root, struct listing *out)
{
	struct job_directory *directory = root.object;

	int r = refresh(call, directory, NULL);
	if (r < 0)
		return r;

	LOCKED(&directory->lock);
	LIST_EACH(job, &directory->jobs, struct job, link)
		listing_add(out, job->name, item_inode(job_item(job)), S_IFDIR);
	return 0;
}

static int make_job(struct call *call, struct item root, const char *name,
		    const struct new_node *what, struct entry *out)
{
	struct job_directory *directory = root.object;

	if (!S_ISDIR(what->mode))
		return -EPERM;

	AUTO_JOB *job = job_new(directory, name);
	int r = 0;
	if (directory->kind->make)
		r = directory->kind->make(call, job);
	if (r < 0)
		return r;

	r = job_show(job, NULL);
	if (r == -ENOSPC)
		return fail(call, r, "a directory holds %d jobs at most: remove some", JOB_LIMIT);
	if (r == 0)
		r = item_enter(call, job_item(job), out);
	return r;
}

static int remove_job(struct call *call, struct item root, const char *name)
{
	AUTO_JOB *job = job_find(root.object, name);

	if (job)
		return job_remove(call, job);
	return -ENOENT;
}

struct item job_directory_root(struct job_directory *directory)
{
	static const struct item_ops ops = {
		.hold = hold_root,
		.drop = drop_root,
		.getattr = getattr_root,
		.setattr = synthetic_setattr,
		.lookup = lookup_job,
		.list = list_jobs,
		.make = make_job,
		.rmdir = remove_job,
	};

	return (struct item){ .ops = &ops, .object = directory };
}
