#include "names.h"

#include <fcntl.h>
#include <stdio.h>

#include "descriptor.h"
#include "filesystem.h"
#include "metadata.h"
#include "status.h"

static int make_node(int directory, const char *name, const struct new_node *what)
{
	if (S_ISDIR(what->mode))
		return or_errno(mkdirat(directory, name, what->mode & ALLPERMS));
	if (S_ISLNK(what->mode))
		return or_errno(symlinkat(what->target, directory, name));
	return or_errno(mknodat(directory, name, what->mode, what->device));
}

/* Whether there is no such name, or it is another file's. Any other failure is for the change
 * itself to meet. */
static bool has_left(int directory, const char *name, const struct file_id *id)
{
	struct file_status status;
	int r = status_at(directory, name, &status);

	return r == -ENOENT || (r == 0 && !file_id_equal(&status.id, id));
}

static int finish_node(struct step *step)
{
	const struct new_node *what = &step->change->make.what;
	struct attribute_change attributes = step->change->make.attributes;
	mode_t special = what->mode & (S_ISUID | S_ISGID);

	/* mkdir() ignores these bits, and a new owner clears them. */
	if (special && !(attributes.fields & SET_MODE)) {
		attributes.fields |= SET_MODE;
		attributes.mode = (step->subject.status.mode & ALLPERMS) | special;
	}
	if (S_ISLNK(what->mode))
		attributes.fields &= ~SET_MODE;
	if (!(attributes.fields & SET_MTIME))
		step_date(step, step->subject.fd, (struct timespec){ 0 });
	/* Nobody has asked for these times, and sshfs, for one, would give them to a link's target.
	 */
	if (is_remote(step->subject.fd))
		attributes.fields &= ~(SET_ATIME | SET_MTIME);
	return set_attributes(step->subject.fd, &attributes);
}

/* Two umasks may differ, but whoever asks for a private directory wants one of its own. */
static bool can_adopt(const struct change *change, const struct file_status *there)
{
	mode_t mode = change->make.what.mode;

	return change->make.adopts && S_ISDIR(mode) && (mode & (S_IRWXG | S_IRWXO)) &&
	       S_ISDIR(there->mode) && there->uid == geteuid() &&
	       !(change->make.attributes.fields & SET_UID);
}

int apply_make(struct step *step)
{
	const struct new_node *what = &step->change->make.what;
	const char *name = step->change->file.place.name;
	int directory = step_directory(step, OF_SUBJECT);
	struct file_status status;

	if (directory < 0)
		return directory;

	int r = status_at(directory, name, &status);
	/* With no subject in the outcome, the mount does not take it for empty. */
	if (r == 0 && !step->redo && can_adopt(step->change, &status))
		return 0;
	if (r == 0 && !(step->redo && (status.mode & S_IFMT) == (what->mode & S_IFMT)))
		return -EEXIST;
	if (r == -ENOENT) {
		step_intend(step, (struct intent){ 0 });
		r = make_node(directory, name, what);
	}
	if (r < 0)
		return r;

	step->directories[OF_SUBJECT].changed = true;
	if (step_take(step, directory, name) < 0)
		return 0; /* The sandbox has taken it away already. */
	r = finish_node(step);
	if (r < 0)
		unlinkat(directory, name, S_ISDIR(what->mode) ? AT_REMOVEDIR : 0);
	return r;
}

int apply_link(struct step *step)
{
	const char *name = step->change->link.to.name;
	int directory = step_directory(step, OF_DESTINATION);

	int r;
	if (directory < 0)
		r = directory;
	else
		r = step_find(step, BIND_SAME);
	if (r < 0)
		return r;

	step->directories[OF_DESTINATION].changed = true;
	if (has_id(directory, name, &step->subject.status.id))
		return step->redo ? 0 : -EEXIST;
	step_intend(step, (struct intent){ 0 });
	return or_errno(linkat(AT_FDCWD, fd_path(step->subject.fd).text, directory, name,
			       AT_SYMLINK_FOLLOW));
}

static bool was_only_full_of_stages(struct step *step, int error, int parent, const char *name)
{
	return (error == -ENOTEMPTY || error == -EEXIST) &&
	       stages_evacuate(step->holdings->stages, parent, name);
}

int apply_remove(struct step *step)
{
	int flags = step->change->remove.directory ? AT_REMOVEDIR : 0;
	const char *name = step->change->file.place.name;
	int directory = step_directory(step, OF_SUBJECT);
	struct file_status status = { 0 };

	if (directory < 0)
		return step->redo && directory == -ESTALE ? 0 : directory;

	step->directories[OF_SUBJECT].changed = true;
	if (step->redo && has_left(directory, name, &step->redo->id))
		return 0;
	if (status_at(directory, name, &status) == -ENOENT)
		return -ENOENT;

	step_intend(step, (struct intent){ status.id });
	int r = or_errno(unlinkat(directory, name, flags));
	if (was_only_full_of_stages(step, r, directory, name))
		r = or_errno(unlinkat(directory, name, flags));
	if (r == 0 && flags)
		directories_release(step->holdings->directories, &status.id);
	return r;
}

int apply_rename(struct step *step)
{
	const char *old_name = step->change->file.place.name;
	const char *new_name = step->change->rename.to.name;
	unsigned flags = step->change->rename.flags;
	int from = step_directory(step, OF_SUBJECT), to = step_directory(step, OF_DESTINATION);

	step->directories[OF_SUBJECT].changed = step->directories[OF_DESTINATION].changed = true;
	if (step->redo &&
	    (from == -ESTALE || (from >= 0 && has_left(from, old_name, &step->redo->id)))) {
		if (to >= 0 && has_id(to, new_name, &step->redo->id))
			step_take(step, to, new_name);
		return 0;
	}
	if (from < 0 || to < 0)
		return from < 0 ? from : to;

	int r = step_take(step, from, old_name);
	if (r < 0)
		return r;

	step->ctime_before = step->subject.status.ctime;
	step_intend(step, (struct intent){ step->subject.status.id });
	r = rename_at(from, old_name, to, new_name, flags);
	if (!flags && was_only_full_of_stages(step, r, to, new_name))
		r = rename_at(from, old_name, to, new_name, flags);
	return r;
}

int apply_pin(struct step *step)
{
	const struct change *change = step->change;

	int r = step_find(step, change->pin.binding);
	if (r != -ESTALE || change->pin.binding != BIND_NAME_OR_NEW)
		return r;

	int directory = step_directory(step, OF_SUBJECT);
	if (directory < 0)
		return directory;
	r = or_errno(mknodat(directory, change->file.place.name, S_IFREG | change->pin.mode, 0));
	if (r == -EEXIST)
		return step_find(step, change->pin.binding);
	if (r < 0)
		return r;

	step->directories[OF_SUBJECT].changed = true;
	r = find_to_change(step->holdings, &change->file, change->pin.binding, &step->subject);
	if (r == 0)
		step_date(step, step->subject.fd, (struct timespec){ 0 });
	return r;
}
