/* One job's directory, and the names in it. */
#include "job_private.h"

#include <e2bfs/base/text.h>
#include <e2bfs/item/synthetic.h>

static const struct job_kind *kind_of(const struct job *job)
{
	return job->directory->kind;
}

static bool is_input(enum job_file file)
{
	return file < FILE_LOG;
}

/* NULL if the kind has no such file. A follow file gives the name of its log. */
static const char *stem_of(const struct job_kind *kind, enum job_file file)
{
	static const char *const common[] = { "status", "exit_code", "error", "signal", "wait" };

	if (file >= FILE_FOLLOW)
		return kind->logs[file - FILE_FOLLOW];
	if (file >= FILE_STATUS)
		return common[file - FILE_STATUS];
	if (file >= FILE_NOTE)
		return kind->notes[file - FILE_NOTE];
	return file >= FILE_LOG ? kind->logs[file - FILE_LOG] : kind->inputs[file];
}

/* FILE_COUNT if the name is not the model's. */
static enum job_file file_named(const struct job *job, const char *name)
{
	enum job_file file;

	for (file = 0; file < FILE_COUNT; file++) {
		const char *stem = stem_of(kind_of(job), file);
		if (stem && starts_with(name, stem) &&
		    streq(name + strlen(stem), file >= FILE_FOLLOW ? ".follow" : ""))
			break;
	}
	return file;
}

/* Needs the lock. */
static struct attributes job_attributes(struct item item, mode_t mode, off_t size)
{
	const struct job *job = item.object;
	struct attributes attributes = mount_attributes(job->directory->mount, item, mode, size);
	bool of_run = S_ISREG(mode) && !is_input(item.tag);

	attributes.stat.st_mtim = of_run ? job->run->changed : job->changed;
	attributes.stat.st_atim = attributes.stat.st_ctim = attributes.stat.st_mtim;
	return attributes;
}

/* Needs the lock. */
static struct attributes file_attributes(struct item item)
{
	struct job *job = item.object;
	enum job_file file = item.tag;

	if (is_input(file))
		return job_attributes(item, S_IFREG | 0600,
				      (off_t)job_input_size(&job->inputs[file]));
	/* Opening refuses to write to an output. A read-only mode would make rm -r ask about each.
	 */
	return job_attributes(item, S_IFREG | 0600, job_output_size(job, file));
}

static int getattr_file(struct call *call, struct item item, struct attributes *out)
{
	struct job *job = item.object;

	/* Without its size, an input can still be removed. Opening it tells what is wrong. */
	if (is_input(item.tag) && job_load_inputs(call, job) == -EINTR)
		return -EINTR;
	job_look_at(job, item.tag);

	LOCKED(&job->directory->lock);
	if (!is_input(item.tag))
		job_settle(job);
	*out = file_attributes(item);
	return 0;
}

static int setattr_file(struct call *call, struct item item, struct handle *handle,
			const struct attribute_change *change, struct attributes *out)
{
	int r = 0;

	if (change->fields & SET_SIZE && item.tag != FILE_SIGNAL)
		r = is_input(item.tag) ? job_resize_input(call, item.object, item.tag, change->size)
				       : -EACCES;
	/* Modes and times mean nothing here, but mv and cp -p must be able to set them. */
	if (r == 0)
		r = getattr_file(call, item, out);
	return r;
}

/* Somebody whose working directory is the job does not look its name up. */
static int refresh_ended(struct call *call, struct job *job)
{
	AUTO_JOB *listed = job_find(job->directory, job->name);

	if (listed != job || !job->directory->sandbox || !kind_of(job)->refresh ||
	    !job_has_ended(job))
		return 0;
	return kind_of(job)->refresh(call, job->directory, job->name);
}

static int open_file(struct call *call, struct item item, int flags, struct handle **out)
{
	struct job *job = item.object;

	if (job->directory->sandbox)
		sandbox_touch(job->directory->sandbox);
	if (is_input(item.tag))
		return job_open_input(call, job, item.tag, flags, out);
	if (refresh_ended(call, job) == -EINTR)
		return -EINTR;
	return job_open_output(call, job, item.tag, flags, out);
}

static struct item file_item(struct job *job, enum job_file file)
{
	static const struct item_ops ops = {
		.hold = job_item_hold,
		.drop = job_item_drop,
		.getattr = getattr_file,
		.setattr = setattr_file,
		.open = open_file,
	};

	return (struct item){ &ops, job, file };
}

static int getattr_job(struct call *call, struct item item, struct attributes *out)
{
	struct job *job = item.object;

	LOCKED(&job->directory->lock);
	*out = job_attributes(item, S_IFDIR | 0700, 0);
	return 0;
}

static int lookup_file(struct call *call, struct item item, const char *name, struct entry *out)
{
	struct job *job = item.object;
	const struct job_extras *extras = &kind_of(job)->extras;
	enum job_file file = file_named(job, name);

	if (file == FILE_COUNT)
		return extras->lookup ? extras->lookup(call, job, name, out) : -ENOENT;

	LOCKED(&job->directory->lock);
	if (job->unlinked & 1U << file)
		job_settle(job);
	if (job->unlinked & 1U << file)
		return -ENOENT;
	out->item = item_hold(file_item(job, file));
	out->attributes = file_attributes(out->item);
	out->permanent = true;
	return 0;
}

static int list_files(struct call *call, struct item item, struct listing *out)
{
	struct job *job = item.object;
	const struct job_kind *kind = kind_of(job);

	pthread_mutex_lock(&job->directory->lock);
	job_settle(job);
	for (enum job_file file = 0; file < FILE_WAIT; file++)
		if (stem_of(kind, file) && !(job->unlinked & 1U << file))
			listing_add(out, stem_of(kind, file), item_inode(file_item(job, file)),
				    S_IFREG);
	pthread_mutex_unlock(&job->directory->lock);
	if (kind->extras.list)
		return kind->extras.list(call, job, out);
	return 0;
}

/* An input that was removed can be made again, as mv and install do. */
static int create_input(struct call *call, struct item item, const char *name, mode_t mode,
			int flags, struct entry *out, struct handle **handle)
{
	struct job *job = item.object;
	enum job_file file = file_named(job, name);

	if (!is_input(file))
		return -EPERM;
	int r = job_open_input(call, job, file, flags, handle);
	if (r == 0)
		r = lookup_file(call, item, name, out);
	return r;
}

static int make_extra(struct call *call, struct item item, const char *name,
		      const struct new_node *what, struct entry *out)
{
	struct job *job = item.object;
	const struct job_extras *extras = &kind_of(job)->extras;

	if (file_named(job, name) != FILE_COUNT || !extras->make)
		return -EPERM;
	return extras->make(call, job, name, what, out);
}

static int refuse_if_running(struct job *job)
{
	AUTO_RUN *run = job_current_run(job);

	return job_run_status(run) == JOB_RUNNING ? -EBUSY : 0;
}

/* rm -r removes each file first. Until the next start, it is hidden; an input is emptied too. */
static int unlink_file(struct call *call, struct item item, const char *name)
{
	struct job *job = item.object;
	const struct job_extras *extras = &kind_of(job)->extras;
	enum job_file file = file_named(job, name);

	int r = refuse_if_running(job);
	if (r < 0)
		return r;
	if (file == FILE_COUNT)
		return extras->unlink ? extras->unlink(call, job, name) : -EPERM;

	LOCKED(&job->directory->lock);
	job->unlinked |= 1U << file;
	job->oversized &= ~(1U << file);
	if (is_input(file))
		job_input_clear(&job->inputs[file]);
	return 0;
}

static int rmdir_extra(struct call *call, struct item item, const char *name)
{
	struct job *job = item.object;
	const struct job_extras *extras = &kind_of(job)->extras;

	return refuse_if_running(job) ?: extras->rmdir ? extras->rmdir(call, job, name) : -EPERM;
}

static int rename_extra(struct call *call, struct item item, const char *name, struct item new_item,
			const char *new_name, unsigned flags)
{
	struct job *job = item.object;
	const struct job_extras *extras = &kind_of(job)->extras;

	if (!extras->rename || new_item.object != job || file_named(job, name) != FILE_COUNT ||
	    file_named(job, new_name) != FILE_COUNT)
		return -EPERM;
	int r = refuse_if_running(job);
	if (r == 0)
		r = extras->rename(call, job, name, new_name, flags);
	return r;
}

struct item job_item(struct job *job)
{
	static const struct item_ops ops = {
		.hold = job_item_hold,
		.drop = job_item_drop,
		.getattr = getattr_job,
		.setattr = synthetic_setattr,
		.lookup = lookup_file,
		.list = list_files,
		.create = create_input,
		.make = make_extra,
		.unlink = unlink_file,
		.rmdir = rmdir_extra,
		.rename = rename_extra,
	};

	return (struct item){ .ops = &ops, .object = job };
}
