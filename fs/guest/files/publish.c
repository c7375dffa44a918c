#include "publish.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "descriptor.h"
#include "locking.h"
#include "metadata.h"
#include "notes.h"
#include "search.h"
#include "status.h"

/* Up to this size, a file that nobody has open is written in place. Whoever opens it meanwhile
 * waits. */
#define LARGEST_LEASED (1L << 20)
#define SECTOR 512

struct publication {
	struct step *step;
	struct span content;
	uint64_t stage; /* That has the content, or 0. */

	/* Where a new file is to go, and the one that it replaces, if any. */
	int directory;
	const char *name;
	const struct found *old;
};

static struct attribute_change times_for(const struct publication *publication)
{
	const struct change *change = publication->step->change;
	struct attribute_change times = change->publish.attributes;
	const struct found *old = publication->old;

	times.fields &= SET_ATIME | SET_MTIME;
	if (!(times.fields & SET_MTIME) && change->time.tv_sec &&
	    (!old || compare_times(old->status.mtime, change->time) <= 0)) {
		times.fields |= SET_MTIME;
		times.mtime = change->time;
	}
	return times;
}

/* The write clears setuid and setgid, unless the writer has set them since. */
static mode_t kept_mode(const struct publication *publication)
{
	const struct attribute_change *asked = &publication->step->change->publish.attributes;
	mode_t mode = publication->old->status.mode;

	return mode_after_write(mode) | (asked->fields & SET_MODE ? mode & asked->mode : 0);
}

static int dress(const struct publication *publication, int fd)
{
	struct attribute_change attributes = publication->step->change->publish.attributes;
	struct attribute_change times = times_for(publication);

	if (publication->old)
		return inherit_metadata(fd, publication->old, kept_mode(publication))
			       ?: set_attributes(fd, &times);

	if (!(attributes.fields & SET_MODE))
		attributes.mode = 0644;
	attributes.fields |= times.fields | SET_MODE;
	attributes.mtime = times.mtime;
	return set_attributes(fd, &attributes);
}

/* Readies a file for its name. */
static int prepare(const struct publication *publication, int fd)
{
	struct file_status status;

	int r = dress(publication, fd);
	if (r == 0)
		r = status_at(fd, "", &status);
	if (r == 0)
		step_intend(
			publication->step,
			(struct intent){ status.id, .is_stage = fd == publication->content.fd });
	return r;
}

static unsigned rename_flags(const struct publication *publication)
{
	return publication->old ? 0 : RENAME_NOREPLACE;
}

static int install_stage(const struct publication *publication, struct found *installed)
{
	const struct holdings *holdings = publication->step->holdings;
	struct stat status;

	if (fstat(publication->content.fd, &status) < 0 || !status.st_nlink)
		return -EXDEV;

	int r = prepare(publication, publication->content.fd);
	if (r == 0)
		r = stages_rename(holdings->stages, publication->stage, publication->directory,
				  publication->name, rename_flags(publication));
	if (r == 0)
		found_take(installed, or_errno(open(fd_path(publication->content.fd).text,
						    O_PATH | O_CLOEXEC)));
	return r;
}

static int fill(const struct publication *publication, int fd)
{
	int r = span_copy(publication->step->call, publication->content, fd, 0);
	if (r == 0)
		r = prepare(publication, fd);
	return r;
}

/* Under a hidden name, which a redo finds and removes. */
static int install_scratch(const struct publication *publication, struct found *installed)
{
	const struct premises *premises = publication->step->holdings->premises;
	struct hidden_name scratch = hidden_name_of(premises->mount_id, SCRATCH_NUMBER);
	int directory = publication->directory;

	step_intend(publication->step, (struct intent){ 0 });
	unlinkat(directory, scratch.text, 0);
	AUTO_CLOSE int fd = or_errno(
		openat(directory, scratch.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
	if (fd < 0)
		return fd;

	note_write(premises->records, scratch.text, directory);
	int r = fill(publication, fd);
	if (r == 0)
		r = found_take(installed, open_path(directory, scratch.text));
	if (r == 0)
		r = or_errno(close(TAKE_FD(fd))); /* A network filesystem reports here. */
	if (r == 0)
		r = rename_at(directory, scratch.text, directory, publication->name,
			      rename_flags(publication));
	if (r < 0)
		unlinkat(directory, scratch.text, 0);
	note_remove(premises->records, scratch.text);
	return r;
}

/* With no name until it is whole, so that nobody sees it and a kill leaves nothing. */
static int install_nameless(const struct publication *publication, struct found *installed)
{
	int directory = publication->directory;
	struct file_status status;

	AUTO_CLOSE int fd =
		or_errno(openat(directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
	if (fd == -EOPNOTSUPP)
		return install_scratch(publication, installed);

	int r = fd < 0 ? fd : fill(publication, fd);
	if (r == 0)
		r = or_errno(linkat(AT_FDCWD, fd_path(fd).text, directory, publication->name,
				    AT_SYMLINK_FOLLOW));
	if (r < 0)
		return r;

	/* Only a descriptor that was opened by the name follows it, and tells watchers of a close.
	 */
	if (found_take(installed, open_path(directory, publication->name)) == 0 &&
	    status_at(fd, "", &status) == 0 && file_id_equal(&status.id, &installed->status.id))
		closep(&(int){ reopen(installed->fd, O_WRONLY) });
	else
		found_take(installed, or_errno(open(fd_path(fd).text, O_PATH | O_CLOEXEC)));
	return 0;
}

/* Puts a new file in the place, and makes it the subject. */
static int install(const struct publication *publication)
{
	struct step *step = publication->step;
	AUTO_FOUND(installed);

	int r = publication->stage ? install_stage(publication, &installed) : -EXDEV;
	if (r == -EXDEV && publication->old)
		r = install_scratch(publication, &installed);
	else if (r == -EXDEV)
		r = install_nameless(publication, &installed);
	if (r < 0)
		return r;

	if (publication->old && installed.fd >= 0)
		pin_table_move(step->holdings->pins, &publication->old->status.id, installed.fd,
			       &installed.status.id);
	found_close_soon(&step->subject);
	step->subject = installed;
	installed.fd = -1;
	return 0;
}

/* A file of the kernel's takes its value in one write. */
static int write_value(const struct publication *publication, int fd)
{
	struct span content = publication->content;

	if (content.length > LARGEST_LEASED)
		return -EFBIG;

	AUTO_FREE char *value = xmalloc(content.length + 1);
	int r = span_read(content, value);
	if (r == 0)
		r = write_all(fd, value, content.length);
	return r;
}

/* All that needs room comes first, so that a full disk leaves the old bytes. */
static int write_over(const struct publication *publication, int fd)
{
	struct span content = publication->content;
	struct attribute_change after = times_for(publication);
	struct stat old;

	if (fstat(fd, &old) < 0)
		return -errno;

	off_t shared = MIN(old.st_size, content.length);
	struct span end = span_part(content, shared, content.length - shared);
	int r = span_copy(publication->step->call, end, fd, shared);
	if (r == 0 && shared && (old.st_blocks * SECTOR < old.st_size || shared > LARGEST_LEASED))
		r = span_reserve(span_part(content, 0, shared), fd);
	if (r < 0) {
		if (end.length)
			or_errno(ftruncate(fd, old.st_size));
		futimens(fd, (struct timespec[]){ old.st_atim, old.st_mtim });
		return r;
	}

	/* From here on it must not stop. */
	r = span_copy(&(struct call){ 0 }, span_part(content, 0, shared), fd, 0);
	if (r == 0 && (content.length < old.st_size || !content.length))
		r = or_errno(ftruncate(fd, content.length));
	if (r < 0)
		return r;

	if (old.st_mode & (S_ISUID | S_ISGID))
		fchmod(fd, kept_mode(publication));
	set_attributes(fd, &after); /* Only the owner can. */
	return 0;
}

/* Replaces the old file under the name that it has now. */
static int replace(struct publication *publication)
{
	const struct found *old = publication->old;

	if (publication->directory >= 0 &&
	    has_id(publication->directory, publication->name, &old->status.id))
		return install(publication);

	AUTO_FREE char *path = present_path(old->fd);
	if (!path)
		return -ESTALE;

	struct publication moved = *publication;
	moved.name = strrchr(path, '/') + 1;
	AUTO_FREE char *parent = xstrndup(path, moved.name - path);
	AUTO_CLOSE int directory = moved.directory = open_directory_path(AT_FDCWD, parent);
	if (directory < 0 || !has_id(directory, moved.name, &old->status.id))
		return -ESTALE;
	return install(&moved);
}

static bool would_lose_by_rename(const struct publication *publication)
{
	const struct file_status *old = &publication->old->status;

	return old->links != 1 || (old->uid != geteuid() && geteuid() != 0);
}

static bool has_locks(const struct found *file)
{
	AUTO_CLOSE int fd = found_open(file, O_RDONLY);

	return fd >= 0 && is_locked(fd);
}

static int keep(struct publication *publication)
{
	off_t size = publication->content.length;
	const struct found *old = publication->old;
	bool renames = size > 0 && !would_lose_by_rename(publication);

	if (old->status.traits & TRAIT_UNSIZED) {
		AUTO_CLOSE int fd = found_open(old, O_WRONLY);
		return fd < 0 ? fd : write_value(publication, fd);
	}

	if (renames && size <= LARGEST_LEASED) {
		AUTO_CLOSE int fd = found_open(old, O_WRONLY);
		if (fd >= 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0)
			return write_over(publication, fd);
	}

	/* It fails in a directory that is not ours to write, on a mount point, for a group that we
	 * are not in, and where there is room for the new content but not beside the old. */
	if (renames && !has_locks(old) && replace(publication) == 0)
		return 0;

	AUTO_CLOSE int fd = found_open(old, O_WRONLY);
	return fd < 0 ? fd : write_over(publication, fd);
}

/* Makes the file that is to keep its identity the subject. -ENOENT if there is none. */
static int find_old(struct step *step, int directory)
{
	const struct file_ref *ref = &step->change->file;

	int r = found_take(&step->subject, pin_table_open(step->holdings->pins, ref->pin));
	if (r == -ESTALE)
		r = directory < 0 ? directory : step_take(step, directory, ref->place.name);
	if (r < 0)
		return r;
	if (!S_ISREG(step->subject.status.mode))
		return S_ISDIR(step->subject.status.mode) ? -EISDIR : -EEXIST;
	step->subject.was_open = true;
	step->ctime_before = step->subject.status.ctime;
	return 0;
}

static int publish_content(struct publication *publication)
{
	struct step *step = publication->step;
	enum install how = step->change->publish.how;
	bool adopts = how == INSTALL_ADOPT && !publication->content.length;
	int r;
	if (how == INSTALL_KEEP)
		r = find_old(step, publication->directory);
	else
		r = -ENOENT;

	if (r == -ENOENT) {
		r = publication->directory < 0 ? publication->directory : install(publication);
		step->directories[OF_SUBJECT].changed = r == 0;
		if (r == 0 || !(adopts || how == INSTALL_KEEP))
			return r;
		/* The name may be taken, though the failure says only that no file can be made. */
		if (find_old(step, publication->directory) < 0)
			return r;
		if (adopts)
			return 0;
		r = 0;
	}
	if (r < 0)
		return r;

	publication->old = &step->subject;
	return keep(publication);
}

/* Gives a descriptor for the caller to close. */
static int open_stage(struct step *step)
{
	const struct file_ref *ref = &step->change->publish.stage;
	off_t size = step->change->publish.size;
	AUTO_FOUND(stage);

	int r = find_to_change(step->holdings, ref, BIND_SAME, &stage);
	if (r == -ESTALE)
		return fail(step->call, r, "its upload was removed in the sandbox");
	if (r < 0)
		return r;

	/* A dead request may be in the middle of its last write. */
	LOCKED(stages_guard(step->holdings->stages, ref->stage));
	AUTO_CLOSE int fd = found_open(&stage, O_RDONLY);
	if (fd >= 0 && lseek(fd, 0, SEEK_END) != size && truncate(fd_path(fd).text, size) < 0)
		return -errno;
	return TAKE_FD(fd);
}

/* Whether the file that an earlier run had made ready got its name. */
static bool was_installed(struct step *step, int directory)
{
	const struct premises *premises = step->holdings->premises;
	struct hidden_name scratch = hidden_name_of(premises->mount_id, SCRATCH_NUMBER);
	const struct change *change = step->change;
	const struct file_id *id = &step->redo->id;
	AUTO_CLOSE int stage = -1;

	/* The scratch file's ID must not outlive it in the receipt, since its number is free then.
	 */
	if (directory >= 0 && has_id(directory, scratch.text, id))
		step_intend(step, (struct intent){ 0 });
	else if (directory >= 0 && has_id(directory, change->file.place.name, id))
		return step_take(step, directory, change->file.place.name) == 0;

	if (step->redo->is_stage)
		stage = stages_open(step->holdings->stages, &change->publish.stage, false);
	if (stage >= 0 || (directory >= 0 && unlinkat(directory, scratch.text, 0) == 0))
		return false;

	/* The sandbox may have moved it on since. */
	if (directory >= 0 && id->birth &&
	    found_take(&step->subject, search_in(directory, id)) == 0)
		return true;
	return step->redo->is_stage;
}

static int publish(struct step *step)
{
	const struct premises *premises = step->holdings->premises;
	const struct change *change = step->change;
	struct publication publication = {
		.step = step,
		.content = step->payload,
		.stage = change->publish.stage.stage,
		.directory = step_directory(step, OF_SUBJECT),
		.name = change->file.place.name,
	};

	if (step->redo) {
		bool done = was_installed(step, publication.directory);
		note_remove(premises->records,
			    hidden_name_of(premises->mount_id, SCRATCH_NUMBER).text);
		if (done)
			return 0;
	}
	if (!publication.stage)
		return publish_content(&publication);

	AUTO_CLOSE int stage = open_stage(step);
	publication.content = (struct span){ stage, 0, change->publish.size };
	return stage < 0 ? stage : publish_content(&publication);
}

int apply_publish(struct step *step)
{
	const struct found *subject = &step->subject;
	struct pin_table *pins = step->holdings->pins;
	uint64_t pin = step->change->file.pin;

	int r = publish(step);
	if (r < 0 || !pin || subject->fd < 0)
		return r;

	if (step->change->publish.how != INSTALL_KEEP)
		pin_table_remove(pins, pin, false);
	pin_table_add(pins, pin, subject->fd, &subject->status.id);
	return 0;
}
