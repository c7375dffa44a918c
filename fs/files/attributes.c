#include "attributes.h"

#include "draft.h"
#include "inode_numbers.h"

/* Seconds of life that each entry earns a listing. Were a huge one to expire as soon as a small
 * one, a walk through it would fetch it again and again, in quadratic time. */
#define LIFE_PER_ENTRY 40e-6

#define AGEING 0.7

static bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool is_earlier(struct timespec a, struct timespec b)
{
	return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

static bool has_other_names(const struct node *node)
{
	return !node->directory && node->status.links > 1;
}

static double lifetime(const struct files *files, const struct node *directory)
{
	size_t entries = directory ? directory->directory->child_count : 0;

	return files->cache_timeout * MAX(1, (double)entries * LIFE_PER_ENTRY);
}

static bool still_holds(const struct files *files, const struct node *directory, double checked,
			double asked)
{
	return checked > files->expired_at &&
	       (checked >= asked || monotonic_now() - checked < lifetime(files, directory));
}

bool node_is_ahead_of(const struct node *node, const struct look *look)
{
	return node->changed > look->changes_done || node->unborn || node->moving ||
	       draft_is_ahead(node->draft);
}

uint64_t node_last_change(const struct node *node)
{
	return MAX(node->changed, has_other_names(node) ? node->files->queue.last_linked : 0);
}

bool node_is_fresh(const struct node *node, double asked)
{
	const struct files *files = node->files;

	if (node_is_ahead_of(node, &(struct look){ .changes_done = UINT64_MAX }))
		return true;
	if (node_last_change(node) > files->queue.done)
		return node_last_change(node) == node->changed;
	if (has_other_names(node) && node->checked < files->links_changed_at)
		return false;
	return still_holds(files, node->parent, node->checked, asked);
}

bool listing_is_fresh(const struct node *directory, double asked)
{
	const struct files *files = directory->files;
	bool yet_to_be_made = !directory->status.inode && directory->placed > files->queue.done;

	return yet_to_be_made || still_holds(files, directory, directory->directory->listed, asked);
}

bool listing_is_ageing(const struct node *directory)
{
	double age = monotonic_now() - directory->directory->listed;

	return directory->directory->listed && age > AGEING * lifetime(directory->files, directory);
}

double look_stamp(const struct files *files, const struct look *look)
{
	return look->started > files->expired_at ? monotonic_now() : look->started;
}

void node_revoke_lease(struct node *node)
{
	struct files *files = node->files;

	/* Without a lease the kernel may be asking right now, and would discard the answer. */
	if (files->observer && node->leased_at > files->expired_at &&
	    monotonic_now() < node->leased_until)
		files->observer(files->observer_context, node);
	node->leased_at = 0;
}

void node_expire(struct node *node)
{
	node_revoke_lease(node);
	node->checked = 0;
	if (node->directory)
		node->directory->listed = 0;
}

static bool looks_the_same(const struct node *node, const struct file_status *seen)
{
	const struct file_status *known = &node->status;

	return known->size == seen->size && same_time(known->mtime, seen->mtime) &&
	       known->mode == seen->mode && known->uid == seen->uid && known->gid == seen->gid &&
	       known->links == seen->links;
}

static void note_foreign_change(struct node *node, const struct file_status *seen)
{
	const struct file_status *known = &node->status;

	if (seen->size < known->size ||
	    (seen->size == known->size && !same_time(seen->mtime, known->mtime))) {
		node->rewrites++;
		node->edits++;
	} else {
		node->doubts++;
	}
	node->pages_valid = node->written_here = false;
}

/* A change of ours did not come out just as expected, so the sandbox may have had a hand in it. */
static void note_unforeseen_content(struct node *node)
{
	node->doubts++;
	node->pages_valid = false;
}

/* A file that we made is seen for the first time. Its writer may have noted its number and ctime,
 * as git does, so both stay. */
static struct timespec adopt_inode(struct node *node, const struct file_status *seen)
{
	struct inode_numbers *numbers = node->files->numbers;
	struct timespec ctime = looks_the_same(node, seen) ? node->status.ctime : seen->ctime;

	if (node->replaced_inode && node->replaced_inode != seen->inode)
		inode_numbers_retire(numbers, seen->device, node->replaced_inode);
	node->replaced_inode = 0;
	if (!node->number)
		return seen->ctime;
	inode_numbers_assign(numbers, seen, node->number, ctime);
	return ctime;
}

static void take_status(struct node *node, const struct status_record *record)
{
	const struct file_status *seen = &record->status;
	bool own = node->changed_unseen;
	bool touched = !same_time(seen->ctime, node->guest_ctime);
	bool same = looks_the_same(node, seen);
	struct timespec ctime = touched ? seen->ctime : node->status.ctime;

	if (!node->status.inode)
		ctime = adopt_inode(node, seen);
	else if (!own && (touched || !same))
		note_foreign_change(node, seen);
	else if (seen->size != node->status.size || !same_time(seen->mtime, node->status.mtime))
		note_unforeseen_content(node);
	if (!same || !same_time(ctime, node->status.ctime))
		node_revoke_lease(node);

	if (record->target || (touched && !own)) {
		free(node->target);
		node->target = record->target ? xstrdup(record->target) : NULL;
	}
	node->status = *seen;
	node->status.ctime = ctime;
	node->guest_ctime = seen->ctime;
	node->changed_unseen = false;
}

static bool is_another_file(const struct node *node, const struct file_status *seen)
{
	const struct file_status *known = &node->status;

	if ((known->mode ^ seen->mode) & S_IFMT)
		return true;
	/* A directory that was made anew stays one node, so that a shell in it can carry on. */
	return !node->directory && known->inode &&
	       (known->inode != seen->inode || known->device != seen->device);
}

struct node *node_observe(struct node *node, const struct status_record *record,
			  const struct look *look)
{
	const struct file_status *seen = &record->status;
	bool overtaken = node->checked > look->started &&
			 (node->absent || is_earlier(seen->ctime, node->guest_ctime));

	if (node_is_ahead_of(node, look) || overtaken) {
		/* A steady appender is always ahead, yet must see what others have appended. */
		if (draft_is_appending(node->draft) && node->status.inode == seen->inode &&
		    node->changed <= look->changes_done)
			node->status.size = MAX(node->status.size, seen->size);
		return node;
	}
	if (is_another_file(node, seen)) {
		if (!node->parent || node->hidden)
			return node;
		node = node_add(node->parent, node->name, seen->mode & S_IFMT);
	}
	if (node->directory && node->status.inode && node->status.inode != seen->inode) {
		node->directory->listed = 0;
		node->number = 0;
	}
	take_status(node, record);
	node->checked = look_stamp(node->files, look);
	return node;
}

void node_mark_modified(struct node *node)
{
	node->status.ctime = node->status.mtime = wall_now();
	if (!node->files->guest->gnu_tools)
		node->status.mtime.tv_nsec = 0; /* busybox can set no finer time. */
}

void node_apply_change(struct node *node, const struct attribute_change *change)
{
	struct file_status *status = &node->status;

	status->ctime = wall_now();
	if (change->fields & SET_UID)
		status->uid = change->uid;
	if (change->fields & SET_GID)
		status->gid = change->gid;
	if (change->fields & SET_MODE)
		status->mode = (status->mode & S_IFMT) | (change->mode & ALLPERMS);
	if (change->fields & SET_ATIME)
		status->atime = change->atime.tv_nsec == UTIME_NOW ? status->ctime : change->atime;
	if (change->fields & SET_MTIME)
		status->mtime = change->mtime.tv_nsec == UTIME_NOW ? status->ctime : change->mtime;
}

uint64_t node_number(struct node *node)
{
	if (node->number)
		return node->number;
	if (node->status.inode)
		node->number = inode_numbers_find(node->files->numbers, &node->status);
	else
		node->number = inode_numbers_invent();
	return node->number;
}

static double lease_length(const struct node *node)
{
	const struct files *files = node->files;
	double now = monotonic_now();

	/* A change through one name of a file would not reach the kernel's copy of the other. */
	if (node->gone || has_other_names(node) || !node_is_fresh(node, now))
		return 0;
	if (node->changed > files->queue.done || node->unborn)
		return files->cache_timeout;
	return MAX(0,
		   MIN(node->checked + lifetime(files, node->parent) - now, files->cache_timeout));
}

struct attributes node_lease(struct node *node)
{
	const struct file_status *status = &node->status;
	struct attributes out = { .valid_for = lease_length(node) };
	bool unmeasured = !status->inode || draft_is_ahead(node->draft);

	out.stat.st_ino = node_number(node);
	out.stat.st_mode = status->mode;
	out.stat.st_nlink = node->gone ? 0 : status->links - (node->hidden && status->links);
	out.stat.st_uid = status->uid;
	out.stat.st_gid = status->gid;
	out.stat.st_rdev = node->special_device;
	out.stat.st_size = status->size;
	out.stat.st_blocks =
		unmeasured ? status->size / 512 + (status->size % 512 != 0) : status->blocks;
	out.stat.st_blksize = S_ISREG(status->mode) ? 256 * KIB : 4 * KIB;
	out.stat.st_atim = status->atime;
	out.stat.st_mtim = status->mtime;
	out.stat.st_ctim = status->ctime;
	if (out.valid_for > 0) {
		node->leased_at = monotonic_now();
		node->leased_until = MAX(node->leased_until, node->leased_at + out.valid_for);
	}
	return out;
}

struct node_entry node_entry(struct node *node)
{
	node->files->holders++;
	return (struct node_entry){ node_ref(node), node_lease(node) };
}

bool node_permits(const struct node *node, int wanted)
{
	const struct guest *guest = node->files->guest;
	const struct file_status *status = &node->status;
	int shift = status->uid == guest->uid ? 6 : guest_in_group(guest, status->gid) ? 3 : 0;

	return guest->uid == 0 || ((int)(status->mode >> shift) & wanted) == wanted;
}
