/* Opening and closing files. */
#include <fcntl.h>
#include <math.h>

#include <e2bfs/base/task.h>

#include "../cache/expect.h"
#include "../cache/freshness.h"
#include "../cache/lease.h"
#include "../cache/observe.h"
#include "../fetch/ensure.h"
#include "../fetch/ways.h"
#include "../queue/pins.h"
#include "../read/small_files.h"
#include "edit.h"
#include "names.h"
#include "status.h"

#define JUST_CHECKED 0.05
/* How the kernel opens a program, whose right to be run is ours to check. */
#define OPEN_TO_EXECUTE 040

static bool reads(int flags)
{
	return (flags & O_ACCMODE) != O_WRONLY;
}

static bool writes(int flags)
{
	return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
}

static struct opened open_node(const struct call *call, struct node *node, int flags, bool by_name)
{
	struct open_file *file = NEW(struct open_file);
	struct version *version = &node->version;
	bool keep_cache = version->pages_valid && !(flags & O_TRUNC);

	/* The kernel would cache an append where it believes the end to be. */
	file->appends = (flags & O_APPEND) && writes(flags);
	file->direct = !reads(flags) || file->appends || (node->status.traits & TRAIT_UNSIZED);
	file->node = node_ref(node);
	file->opener = call->pid;
	pin_hold(node, by_name);
	if (reads(flags)) {
		file->reader =
			reader_new(node, call->pid, file->direct, keep_cache && !file->direct);
		file->reader->drops_pages = !keep_cache && !file->direct;
		file->reader->updates = writes(flags);
	}
	if (writes(flags) || (flags & O_CREAT)) {
		file->draft = draft_of(node);
		file->draft->writer = writer_of(call);
	}
	if (flags & (O_CREAT | O_TRUNC))
		file_note_author(file);
	if (!file->direct) {
		version->pages_whole &= keep_cache;
		version->pages_valid = true;
	}
	node->opens++;
	node->files->counts.holders++;
	return (struct opened){ file, file->direct, keep_cache || file->direct };
}

static void release(struct open_file *file)
{
	AUTO_NODE *node = file->node;
	struct draft *draft = file->draft;

	reader_free(file->reader);
	if (draft && file->authored) {
		/* An appender may stay for ever, and has no say in when new content is complete. */
		draft->authors -= !file->appends;
		if (draft->authors == 0 || draft->state == DRAFT_EDITING)
			draft_close(draft, true);
		if (!draft->writer.deferred)
			queue_hurry(node->files, draft->last_change);
	}
	draft_unref(draft);
	if (--node->opens == 0)
		draft_abandon(node->draft);
	pin_release(node);
	node->files->counts.holders--;
	free(file);
}

static int wanted_rights(int flags)
{
	if (flags & OPEN_TO_EXECUTE)
		return X_OK | R_OK;
	return (reads(flags) ? R_OK : 0) | (writes(flags) ? W_OK : 0);
}

/* A file that is pinned already cannot become another, so we must know that it still has the name.
 * So we must of one that is there to be locked, and that its last holder may have removed. */
static bool name_must_be_sure(const struct node *node)
{
	return node->pin || (is_lock_name(node->name) && node->status.size <= KIB);
}

static int check_name(struct call *call, struct node *node)
{
	bool had_name = node_has_name(node);
	int r;

	if (name_must_be_sure(node) && !status_is_ahead(node) &&
	    monotonic_now() - node->name_vouch.heard > JUST_CHECKED)
		r = recheck_name(call, node);
	else
		r = ensure_name(call, node);
	if (r == 0)
		r = check_way(call, node);
	if (r == 0 && !node_has_name(node) && (had_name || !node->opens))
		return -ESTALE;
	return r;
}

/* What was written to the file under its last name must show under this one. */
static int await_aliases(struct call *call, struct node *node)
{
	struct node *alias = NULL;

	while (!node_has_other_names(node) && (alias = node_alias(node, alias)))
		if (status_is_ahead(alias)) {
			AUTO_NODE *held = node_ref(alias);
			return await_arrival(call, held) == -EINTR ? -EINTR : 0;
		}
	return 0;
}

static int check_open(struct call *call, struct node *node, int flags)
{
	int r = 0;

	if (flags & O_TRUNC)
		r = queue_admit_destruction(call, node->files);
	else if (writes(flags))
		r = queue_admit(call, node->files);
	else if (!call->deferred)
		anticipate_open(node);
	if (r == 0)
		r = await_aliases(call, node);
	if (r == 0)
		r = check_name(call, node);
	if (r == 0)
		r = refresh_status(call, node);
	if (r < 0)
		return r;
	if (!S_ISREG(node->status.mode))
		return -ESTALE;
	return node_check_rights(node, wanted_rights(flags));
}

/* Whether an open to read should ask the sandbox at once, rather than at the first read. rsync
 * opens files that it never reads, and a writer that does not wait must not be made to. */
static int is_worth_asking(struct call *call, struct node *node)
{
	if (status_is_ahead(node) || (node->status.traits & TRAIT_UNSIZED))
		return false;

	int at_hand = head_is_at_hand(call, node);
	if (at_hand)
		return MIN(at_hand, 0);
	return asks_which_file(call, node);
}

static int open_to_read(struct call *call, struct node *node, int flags, struct opened *out)
{
	int asks = is_worth_asking(call, node);

	if (asks < 0)
		return asks;
	asks &= !status_is_ahead(node);
	*out = open_node(call, node, flags, asks && !name_is_ahead(node));
	if (asks)
		reader_begin(out->file->reader);
	return 0;
}

/* The pin goes through the queue, so that writes can follow it without waiting. */
static void pin_for_appending(struct open_file *file)
{
	struct node *node = file->node;
	struct record *record = pin_record(node, BIND_NAME_OR_NEW);

	if (file->reader)
		revoke_status(node);
	draft_sponsor(file->draft, record);
	queue_hurry(node->files, queue_submit(node->files, record));
}

/* Bytes that are written into the wrong file destroy it, so this open waits to know its own. */
static int open_to_edit(struct call *call, struct node *node, int flags, struct opened *out)
{
	bool asks = asks_which_file(call, node);

	*out = open_node(call, node, flags, asks);
	if (!asks)
		return 0;

	int r = queue_run(call, node->files, pin_record(node, BIND_NAME_OR_SAME));
	if (r < 0)
		release(out->file);
	return r;
}

static int open_to_write(struct call *call, struct node *node, int flags, struct opened *out)
{
	bool is_first = !node->pin && !name_is_ahead(node) && node_is_identified(node);

	if (is_first && !(flags & (O_APPEND | O_TRUNC)))
		return open_to_edit(call, node, flags, out);

	*out = open_node(call, node, flags, is_first);
	struct open_file *file = out->file;
	if (is_first && file->appends)
		pin_for_appending(file);
	if (!(flags & O_TRUNC))
		return 0;

	int r = draft_await_turn(call, file->draft);
	if (r == 0 && file->appends)
		r = draft_resize(call, file->draft, 0, false);
	else if (r == 0)
		draft_replace(file->draft, INSTALL_KEEP);
	if (r < 0)
		release(file);
	return r;
}

int file_open(struct call *call, struct node *node, int flags, struct opened *out)
{
	LOCKED(&node->files->lock);

	int r = check_open(call, node, flags);
	if (r < 0)
		return r;
	flags &= ~O_CREAT;
	if (writes(flags))
		return open_to_write(call, node, flags, out);
	return open_to_read(call, node, flags, out);
}

/* If the name turns out taken, only O_TRUNC has allowed for what is there to go. */
static enum install install_for(int flags)
{
	if (flags & O_EXCL)
		return INSTALL_NEW;
	return flags & O_TRUNC ? INSTALL_KEEP : INSTALL_ADOPT;
}

static int take_lock_file(struct call *call, struct open_file *file)
{
	struct node *node = file->node;

	/* Failing to get a lock is an answer, and its caller is waiting for it. */
	file->draft->writer.deferred = false;
	file->draft->awaited = true;
	draft_close(file->draft, true);
	int r = draft_await_sandbox(call, file->draft);
	file->draft->awaited = false;
	if (r < 0) {
		observe_loss(node);
		release(file);
		return r;
	}
	lock_was_taken(node->files);
	return 0;
}

int file_create(struct call *call, struct node *directory, const char *name, mode_t mode, int flags,
		const struct owner *owner, struct node_entry *entry, struct opened *out)
{
	LOCKED(&directory->files->lock);

	int r = check_new_name(call, directory, name);
	if (r < 0)
		return r == -EEXIST && !(flags & O_EXCL) ? -ESTALE : r;

	AUTO_NODE *node = node_ref(
		expect_new(directory, name, NODE_UNBORN, S_IFREG | (mode & ALLPERMS), owner));
	*out = open_node(call, node, flags | O_CREAT, false);
	draft_replace(out->file->draft, install_for(flags));

	/* Appends go in place, so the file must be there first. */
	if ((flags & O_EXCL) && takes_a_lock(directory, name))
		r = take_lock_file(call, out->file);
	else if (out->file->appends)
		draft_close(out->file->draft, true);
	if (r == 0)
		*entry = node_lease_entry(node, call);
	return r;
}

/* A shell closes a copy of its descriptor before it writes. The kernel does not say which close is
 * the last until that has returned, too late for whoever counts on the file being empty. */
static bool leaves_it_empty(const struct call *call, const struct open_file *file)
{
	const struct draft *draft = file->draft;

	if (call->deferred || call->pid != file->opener || draft->state != DRAFT_REPLACING ||
	    draft->written || file->node->state != NODE_PRESENT)
		return false;

	uint64_t number = node_number(file->node);
	UNLOCKED(&file->node->files->lock);
	return !task_may_have_open(call->pid, number);
}

int file_flush(struct call *call, struct open_file *file)
{
	struct draft *draft = file->draft;
	struct files *files = file->node->files;

	if (!draft)
		return 0;

	LOCKED(&files->lock);
	if (!file->authored)
		return 0;
	if (draft->writer.deferred != call->deferred)
		draft->writer = writer_of(call);
	bool is_emptied = leaves_it_empty(call, file);
	draft_close(draft, is_emptied && draft->authors == 1);
	int r;
	if (call->deferred)
		r = draft_await_turn(call, draft);
	else
		r = draft_await_sandbox(call, draft);
	/* Whoever is told of a full disk will try something else next, and needs the room back. */
	if (r == -ENOSPC || r == -EDQUOT)
		queue_await(call, files, queue_last(files));
	return r;
}

int file_sync(struct call *call, struct open_file *file)
{
	struct node *node = file->node;

	LOCKED(&node->files->lock);
	AUTO_DRAFT *draft = draft_ref(file->draft ? file->draft : node->draft);
	int r = 0;

	if (draft) {
		draft_close(draft, file->authored);
		r = draft_await_turn(call, draft);
	}
	if (r == 0)
		r = sync_node(call, node);
	if (draft_is(draft, DRAFT_FAILED))
		return draft_result(call, draft);
	return r;
}

void file_release(struct open_file *file, bool closed)
{
	LOCKED(&file->node->files->lock);
	if (!closed && draft_is(file->draft, DRAFT_REPLACING) &&
	    file->node->state != NODE_REMOVED) {
		AUTO_FREE char *path = node_path(file->node);
		AUTO_FREE char *sentence =
			xasprintf("%s is left as it was: the mount ended before its close", path);
		draft_fail(file->draft, -ECANCELED, sentence);
	}
	release(file);
}
