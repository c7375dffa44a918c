#include "open_file_state.h"

#include <fcntl.h>

#include "attributes.h"
#include "hidden.h"
#include "listing.h"
#include "lookup.h"
#include "names.h"
#include "reader.h"
#include "small_files.h"

/* A file that changed this recently, in seconds, may well have changed again. */
#define RESTLESS 60
#define JUST_CHECKED 0.1

static bool reads(int flags)
{
	return (flags & O_ACCMODE) != O_WRONLY;
}

static bool writes(int flags)
{
	return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
}

void file_note_author(struct open_file *file)
{
	file->draft->authors += !file->authored && !file->appends;
	file->authored = true;
}

static struct opened open_node(struct node *node, int flags, bool with_draft)
{
	struct open_file *file = NEW(struct open_file);
	bool keep_cache = node->pages_valid && !(flags & O_TRUNC);

	/* The kernel would cache an append where it believes the end to be, and would hand new
	 * pages to a reader that is in the middle of an older version. */
	file->appends = (flags & O_APPEND) && writes(flags);
	file->direct = !reads(flags) || file->appends || node_is_unsized(node) ||
		       node_has_outdated_reader(node);
	file->node = node_ref(node);
	if (reads(flags))
		file->reader = reader_new(node, keep_cache && node->was_read && !file->direct);
	if (with_draft)
		file->draft = draft_of(node);
	if (flags & (O_CREAT | O_TRUNC))
		file_note_author(file);
	if (!file->direct) {
		node->was_read &= keep_cache;
		node->pages_valid = true;
	}
	node->opens++;
	node->files->holders++;
	return (struct opened){ file, file->direct, keep_cache || file->direct };
}

static void release(struct open_file *file)
{
	struct node *node = file->node;

	reader_free(file->reader);
	if (file->draft && file->authored) {
		/* An appender may stay for ever, and has no say in when new content is complete. */
		file->draft->authors -= !file->appends;
		if (file->draft->authors == 0 || !file->draft->replacing)
			draft_close(file->draft, true);
		if (!file->draft->deferred)
			queue_hurry(node->files, file->draft->last_change);
	}
	node->opens--;
	retire_if_closed(node);
	draft_unref(file->draft);
	node->files->holders--;
	node_unref(node);
	free(file);
}

/* At open, ESTALE makes the kernel look the name up again; at a read it would be an error. So a
 * file that is likely to have been replaced is checked now, unless its bytes are at hand. */
static bool deserves_a_look(const struct node *node)
{
	return !(node->pages_valid && node->was_read) && !node->written_here &&
	       !snapshot_is_likely(node) && monotonic_now() - node->checked > JUST_CHECKED &&
	       node->status.ctime.tv_sec > time(NULL) - RESTLESS;
}

static int check_open(struct call *call, struct node *node, int flags)
{
	int r = writes(flags) ? queue_admit(call, node->files) : 0;

	if (r == 0 && reads(flags) && deserves_a_look(node))
		r = fetch_status(call, node);
	r = r ?: ensure_status(call, node) ?: node_await_path(call, node);
	if (r < 0)
		return r;
	if (!S_ISREG(node->status.mode))
		return -ESTALE;
	/* The kernel lets a local root do anything, and envd reads any file as root. */
	return node_permits(node, (reads(flags) ? R_OK : 0) | (writes(flags) ? W_OK : 0)) ? 0
											  : -EACCES;
}

int file_open(struct call *call, struct node *node, int flags, struct opened *out)
{
	LOCKED(&node->files->lock);

	int r = check_open(call, node, flags);
	if (r < 0)
		return r;

	*out = open_node(node, flags & ~O_CREAT, writes(flags));
	struct draft *draft = out->file->draft;
	if (draft)
		draft->deferred = call->deferred;
	if (!draft || !(flags & O_TRUNC))
		return 0;

	if (!out->file->appends)
		draft_replace(draft, INSTALL_KEEP);
	else if ((r = draft_resize(call, draft, 0, false)) < 0)
		release(out->file);
	return r;
}

/* Appends go in place, so the file must be there first. */
static void create_for_appending(struct draft *draft, const struct attribute_change *attributes)
{
	struct node *node = draft->node;
	struct change *change = change_of("create", node);

	buf_puts(&change->step, "make_for_append ");
	buf_add_shell_word(&change->step, change->path);
	add_attribute_arguments(&change->step, attributes);
	change->directories[0] = node_ref(node->parent);
	change->places = change->repeatable = true;
	change->draft = draft_ref(draft);
	draft->last_change = queue_submit(node->files, change);
}

int file_create(struct call *call, struct node *directory, const char *name, mode_t mode, int flags,
		const struct owner *owner, struct node_entry *entry, struct opened *out)
{
	LOCKED(&directory->files->lock);

	int r = check_new_name(call, directory, name, true);
	if (r < 0)
		return r == -EEXIST && !(flags & O_EXCL) ? -ESTALE : r;

	struct node *node = node_add_new(directory, name, S_IFREG | (mode & ALLPERMS), owner);
	struct attribute_change attributes = new_attributes(node);
	*out = open_node(node, flags | O_CREAT, true);

	struct draft *draft = out->file->draft;
	draft->deferred = call->deferred;
	if (out->file->appends && !(flags & O_EXCL)) {
		create_for_appending(draft, &attributes);
	} else {
		/* If the name turns out taken, only O_TRUNC has allowed for what is there to go. */
		draft_replace(draft, INSTALL_NEW);
		draft->installation.attributes = attributes;
		draft->installation.may_exist = (flags & (O_TRUNC | O_EXCL)) == O_TRUNC;
		node->unborn = true;
		if (out->file->appends)
			draft_close(draft, true);
	}
	*entry = node_entry(node);
	return 0;
}

ssize_t file_read(struct call *call, struct open_file *file, char *buffer, size_t size,
		  off_t offset)
{
	LOCKED(&file->node->files->lock);

	return file->reader ? reader_read(call, file->reader, buffer, size, offset) : -EBADF;
}

int file_write(struct call *call, struct open_file *file, const char *bytes, size_t size,
	       off_t offset, bool append)
{
	if (!file->draft)
		return -EBADF;

	int r = draft_write(call, file->draft, bytes, size, offset, append);
	LOCKED(&file->node->files->lock);
	file_note_author(file);
	file->node->pages_valid &= !file->direct;
	return r;
}

/* Whoever is told of a full disk will try something else next, and needs the room back by then. */
static void await_cleanup(struct call *call, struct draft *draft)
{
	struct files *files = draft->node->files;
	int r = 0;

	while (r == 0 &&
	       (!list_empty(&draft->parts) || (files->litter.length && files->queue.sending)))
		r = files_wait(call, files);
	if (r == 0)
		queue_await(call, files, files->queue.submitted);
}

int file_flush(struct call *call, struct open_file *file)
{
	struct draft *draft = file->draft;

	if (!draft)
		return 0;

	LOCKED(&file->node->files->lock);
	if (!file->authored)
		return 0;
	draft->deferred = call->deferred;
	draft_close(draft, false);
	int r = call->deferred ? draft_await_queue(call, draft) : draft_await_sandbox(call, draft);
	if (r == -ENOSPC || r == -EDQUOT)
		await_cleanup(call, draft);
	return r;
}

int file_sync(struct call *call, struct open_file *file)
{
	struct node *node = file->node;

	LOCKED(&node->files->lock);
	AUTO_DRAFT *draft = draft_ref(file->draft ?: node->draft);
	int r = 0;

	if (draft) {
		draft_close(draft, file->authored);
		r = draft_await_queue(call, draft);
	}
	r = r ?: node->unborn ? 0 : sync_node(call, node);
	return draft && draft->failed ? draft_result(call, draft) : r;
}

void file_release(struct open_file *file, bool closed)
{
	LOCKED(&file->node->files->lock);
	if (!closed && file->draft && file->draft->replacing && !file->node->hidden) {
		AUTO_FREE char *path = node_path(file->node);
		AUTO_FREE char *sentence =
			xasprintf("%s is left as it was: the mount ended before its close", path);
		draft_fail(file->draft, -ECANCELED, sentence);
	}
	release(file);
}
