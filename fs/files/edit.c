/* Changes to a file's attributes, and to its content other than by writing. */
#include "open_file_state.h"

#include <fcntl.h>

#include "attributes.h"
#include "lookup.h"

#define LONGEST_COPY (256 * MIB) /* At a time, since it holds up the queue. */
#define TIMES (SET_ATIME | SET_MTIME)

/* Runs a record that leaves the draft's file with that size. If new content is under way and the
 * record is `vital`, its failure ends the draft: what is left must not be published as whole. */
static int edit_content(struct call *call, struct draft *draft, struct change *change, off_t size,
			bool vital)
{
	struct node *node = draft->node;
	struct files *files = node->files;
	off_t old_size = node->status.size;
	bool replacing = draft->replacing;

	change->repeatable = true;
	if (replacing && vital)
		change->draft = draft_ref(draft);
	draft->last_change = files->queue.submitted + 1;
	draft->written = true;
	draft->just_created = false;
	node->status.size = size;
	node->edits++;
	node_mark_modified(node);

	int r = vital ? queue_deliver(call, files, change)
		      : queue_run(call, files, change, &(struct waiter){ 0 });
	if (r < 0 && !draft->failed && node->status.size == size)
		node->status.size = old_size;
	return draft->failed ? draft_result(call, draft) : r;
}

int draft_resize(struct call *call, struct draft *draft, off_t size, bool replace)
{
	struct node *node = draft->node, *file;

	int r = draft_result(call, draft);
	if (r < 0)
		return r;
	if (draft->replacing ? size == 0 || size == node->status.size
			     : size == 0 && node->status.size && replace) {
		if (size == 0)
			draft_replace(draft, INSTALL_KEEP);
		draft->written = true;
		return 0;
	}

	r = draft_settle(call, draft, &file);
	if (r < 0)
		return r;

	struct change *change = draft_change(draft, file, "truncate", "resize");
	buf_printf(&change->step, " %jd", (intmax_t)size);
	return edit_content(call, draft, change, size, true);
}

int file_allocate(struct call *call, struct open_file *file, int mode, off_t offset, off_t length)
{
	struct node *node = file->node, *target;

	if (!file->draft)
		return -EBADF;
	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		return -EOPNOTSUPP;

	LOCKED(&node->files->lock);
	file_note_author(file);
	int r = queue_admit(call, node->files) ?: draft_settle(call, file->draft, &target);
	if (r < 0)
		return r;

	struct change *change = draft_change(file->draft, target, "allocate space for", "allocate");
	buf_printf(&change->step, " -o %jd -l %jd%s%s%s", (intmax_t)offset, (intmax_t)length,
		   mode & FALLOC_FL_KEEP_SIZE ? " -n" : "",
		   mode & FALLOC_FL_PUNCH_HOLE ? " -p" : "",
		   mode & FALLOC_FL_ZERO_RANGE ? " -z" : "");
	off_t size = MAX(node->status.size, mode & FALLOC_FL_KEEP_SIZE ? 0 : offset + length);
	return edit_content(call, file->draft, change, size, false);
}

/* Gives the file that has the node's bytes once the queue gets there, held. */
static int settle_source(struct call *call, struct node *node, struct node **out)
{
	AUTO_DRAFT *draft = draft_ref(node->draft);
	struct node *file = node;

	int r = draft_is_ahead(draft) ? draft_settle(call, draft, &file)
				      : ensure_status(call, node);
	if (r == 0)
		*out = node_ref(file);
	return r;
}

ssize_t file_copy(struct call *call, struct open_file *from, off_t from_offset,
		  struct open_file *to, off_t to_offset, size_t length)
{
	struct node *node = to->node, *target;
	struct files *files = node->files;

	if (from->node->files != files)
		return -EXDEV;
	if (!to->draft)
		return -EBADF;

	LOCKED(&files->lock);
	AUTO_NODE *source = NULL;
	unsigned edits = from->node->edits;
	int r = queue_admit(call, files) ?: settle_source(call, from->node, &source);
	off_t count = MIN((off_t)MIN(length, LONGEST_COPY), from->node->status.size - from_offset);
	if (r < 0 || count <= 0)
		return r;
	file_note_author(to);
	if (to->draft->just_created)
		draft_replace(to->draft, INSTALL_KEEP);
	r = draft_settle(call, to->draft, &target);
	if (r < 0)
		return r;
	/* If the source has changed while we waited, the kernel copies by reading and writing. */
	if (node_last_change(from->node) > MAX(from->node->changed, files->queue.done) ||
	    source->gone || source->unborn || node_is_moving(source) ||
	    from->node->edits != edits || draft_has_unqueued_bytes(from->node->draft))
		return -EOPNOTSUPP;

	AUTO_FREE char *path = node_path(source);
	struct change *change = draft_change(to->draft, target, "copy into", "copy_range");
	buf_printf(&change->step, " %jd ", (intmax_t)to_offset);
	buf_add_shell_word(&change->step, path);
	buf_printf(&change->step, " %ju %jd %jd", (uintmax_t)source->status.inode,
		   (intmax_t)from_offset, (intmax_t)count);
	if (files->guest->gnu_tools && to_offset >= node->status.size)
		buf_puts(&change->step, " conv=sparse");
	node->pages_valid = false;
	return edit_content(call, to->draft, change, MAX(node->status.size, to_offset + count),
			    true)
		       ?: count;
}

static int resize(struct call *call, struct node *node, struct open_file *file, off_t size)
{
	if (!S_ISREG(node->status.mode))
		return node->directory ? -EISDIR : -EINVAL;
	if (file && file->draft) {
		file_note_author(file);
		return draft_resize(call, file->draft, size, !file->appends);
	}
	if (!node_permits(node, W_OK))
		return -EACCES;

	AUTO_DRAFT *draft = draft_of(node);
	return draft_resize(call, draft, size, false);
}

/* What chown(2), chmod(2) and utimensat(2) would say, for a change that nobody will wait for. */
static int check_rights(const struct node *node, const struct attribute_change *change)
{
	const struct guest *guest = node->files->guest;
	bool is_touch = change->fields == TIMES && change->mtime.tv_nsec == UTIME_NOW;

	if (guest->uid == 0 || (is_touch && node_permits(node, W_OK)))
		return 0;
	if (node->status.uid != guest->uid || (change->fields & SET_UID) ||
	    ((change->fields & SET_GID) && !guest_in_group(guest, change->gid)))
		return is_touch ? -EACCES : -EPERM;
	return 0;
}

static void amend(struct installation *installation, const struct node *node, unsigned fields)
{
	struct attribute_change *attributes = &installation->attributes;

	attributes->fields |= fields;
	attributes->mode = node->status.mode;
	attributes->uid = node->status.uid;
	attributes->gid = node->status.gid;
	attributes->atime = node->status.atime;
	attributes->mtime = node->status.mtime;
}

/* Attributes of content that is yet to be installed go along with it. Returns the other fields. */
static unsigned fold(struct call *call, struct node *node, const struct attribute_change *change)
{
	struct change *put = call->deferred ? queue_amendable_put(node) : NULL;
	struct installation *installation = node->draft && node->draft->replacing
						    ? &node->draft->installation
					    : put ? &put->put
						  : NULL;
	if (!installation)
		return change->fields;

	/* An old file keeps whatever mode and owner it has when its new content comes. */
	struct attribute_change folded = *change;
	folded.fields &= installation->how == INSTALL_KEEP ? TIMES : ~0U;
	node_apply_change(node, &folded);
	amend(installation, node, folded.fields);
	return change->fields & ~folded.fields;
}

static int set_attributes(struct call *call, struct node *node, struct attribute_change change)
{
	AUTO_DRAFT *draft = draft_ref(node->draft);
	struct node *file;

	/* Writes that came before must not set the time afterwards. */
	int r = !draft             ? 0
		: draft->replacing ? draft_result(call, draft)
				   : draft_settle(call, draft, &file);
	r = r ?: node_await_path(call, node);
	if (r == 0 && (call->deferred || draft_is_ahead(draft)))
		r = check_rights(node, &change);
	if (r < 0 || !(change.fields = fold(call, node, &change)))
		return r;

	struct file_status before = node->status;
	struct change *record = change_of("set the attributes of", node);
	buf_puts(&record->step, "set_attributes ");
	buf_add_shell_word(&record->step, record->path);
	add_attribute_arguments(&record->step, &change);
	record->repeatable = true;
	node_apply_change(node, &change);
	node->pages_valid &= !(change.fields & SET_MTIME); /* It may cover a rewrite's tracks. */

	r = queue_deliver(call, node->files, record);
	if (r < 0) {
		node->status.mode = before.mode;
		node->status.uid = before.uid;
		node->status.gid = before.gid;
		node->status.mtime = before.mtime;
	}
	return r;
}

int node_setattr(struct call *call, struct node *node, struct open_file *file,
		 const struct attribute_change *change, struct attributes *out)
{
	LOCKED(&node->files->lock);
	struct attribute_change rest = *change;

	int r = queue_admit(call, node->files) ?: ensure_status(call, node);
	if (r == 0 && (rest.fields & SET_SIZE)) {
		r = resize(call, node, file, rest.size);
		rest.fields &= ~(SET_SIZE | (rest.mtime.tv_nsec == UTIME_NOW ? SET_MTIME : 0));
	}
	if (rest.uid == node->status.uid)
		rest.fields &= ~SET_UID;
	if (rest.gid == node->status.gid)
		rest.fields &= ~SET_GID;
	if (r == 0 && rest.fields)
		r = set_attributes(call, node, rest);
	r = r ?: ensure_status(call, node);
	if (r == 0)
		*out = node_lease(node);
	return r;
}
