#include "subtree.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include <e2bfs/base/text.h>

#include "../descriptor.h"
#include "../filesystem.h"
#include "../status.h"
#include "notices.h"

#define JOURNAL_BYTES (8UL << 20)
#define SHARE_OF_WATCHES 2 /* One in so many. */

/* A directory. It has no watch if it had left its path before we got there. */
struct branch {
	struct branch *parent;
	char *name;
	struct table_slot by_name, by_watch;
	struct list children, sibling;
	struct list unvisited;
	int watch;
	bool is_new; /* What is in it has been made since the watch began. */
};

/* A name that was found in a new directory, and may be noticed as well. */
struct find {
	struct table_slot slot;
	struct list link;
	unsigned round;
	int watch;
	char name[];
};

struct subtree {
	int notifier, top;
	char *top_path;  /* With a final slash. */
	char *only_name; /* If it is of one file. */
	size_t capacity;
	struct branch *root;
	const struct branch *usurper; /* Only compared. The last move put it over another. */
	struct table by_name, by_watch, finds_by_name;
	struct list unvisited, missed, finds;
	unsigned round;
	bool reshaped, overflowed;
	bool has_moved;  /* The top or an ancestor. Later notices are of other paths. */
	bool is_removed; /* The last event said so of the watched path itself. */
	int failure;
	struct journal journal;
};

static uint64_t name_hash(const struct branch *parent, const char *name)
{
	return hash_text(name, (uintptr_t)parent);
}

static struct branch *find_child(const struct subtree *tree, const struct branch *parent,
				 const char *name)
{
	TABLE_EACH(branch, &tree->by_name, name_hash(parent, name), struct branch, by_name)
		if (branch->parent == parent && streq(branch->name, name))
			return branch;
	return NULL;
}

static struct branch *find_by_watch(const struct subtree *tree, int watch)
{
	TABLE_EACH(branch, &tree->by_watch, hash_u64(watch, 0), struct branch, by_watch)
		if (branch->watch == watch)
			return branch;
	return NULL;
}

static void unwatch(struct subtree *tree, struct branch *branch)
{
	if (branch->watch != NO_WATCH)
		table_remove(&tree->by_watch, &branch->by_watch);
	branch->watch = NO_WATCH;
}

static void detach(struct subtree *tree, struct branch *branch)
{
	table_remove(&tree->by_name, &branch->by_name);
	list_remove(&branch->sibling);
	free(TAKE(branch->name));
}

/* Accepts NULL. A tree may be deeper than the stack. */
static void cut(struct subtree *tree, struct branch *top)
{
	for (struct branch *branch = top; branch;) {
		struct branch *child = LIST_FRONT(&branch->children, struct branch, sibling);
		struct branch *next = branch == top ? NULL : branch->parent;
		if (child) {
			branch = child;
			continue;
		}
		if (branch->watch != NO_WATCH)
			inotify_rm_watch(tree->notifier, branch->watch);
		unwatch(tree, branch);
		detach(tree, branch);
		list_remove(&branch->unvisited);
		free(branch);
		branch = next;
	}
}

static void attach(struct subtree *tree, struct branch *branch, struct branch *parent,
		   const char *name)
{
	branch->parent = parent;
	branch->name = xstrdup(name);
	table_insert(&tree->by_name, &branch->by_name, name_hash(parent, name));
	if (parent)
		list_append(&parent->children, &branch->sibling);
}

static struct branch *sprout(struct subtree *tree, struct branch *parent, const char *name,
			     bool is_new)
{
	struct branch *branch = NEW(struct branch);

	cut(tree, find_child(tree, parent, name));
	branch->watch = NO_WATCH;
	branch->is_new = is_new;
	list_init(&branch->children);
	list_init(&branch->sibling);
	list_append(&tree->unvisited, &branch->unvisited);
	attach(tree, branch, parent, name);
	return branch;
}

/* From the top. The caller owns it. */
static char *path_of(const struct branch *branch, const char *name)
{
	size_t length = strlen(name);

	for (const struct branch *at = branch; at->parent; at = at->parent)
		length += strlen(at->name) + 1;

	char *path = xmalloc(length + 1);
	length -= strlen(name);
	strcpy(path + length, name);
	for (const struct branch *at = branch; at->parent; at = at->parent) {
		path[--length] = '/';
		length -= strlen(at->name);
		memcpy(path + length, at->name, strlen(at->name));
	}
	return path;
}

static void record(struct subtree *tree, enum event_kind kind, unsigned marks, const char *path,
		   const char *from)
{
	struct happening event = { kind, marks, .at.name = path, .from.name = from };

	if (strlen(path) > LONGEST_EVENT_PATH || strlen(from) > LONGEST_EVENT_PATH)
		event = (struct happening){ EVENT_OVERFLOW, .at.name = "" };
	tree->is_removed = kind == EVENT_REMOVE && !*path;
	journal_add(&tree->journal, &event);
}

static void record_at(struct subtree *tree, enum event_kind kind, unsigned marks,
		      const struct branch *branch, const char *name)
{
	AUTO_FREE char *path = path_of(branch, tree->only_name ? "" : name);

	record(tree, kind, marks, path, "");
}

static void announce(struct subtree *tree, const struct branch *branch, const char *name,
		     const struct stat *status)
{
	struct find *find = xmalloc(sizeof(*find) + strlen(name) + 1);
	unsigned marks = S_ISDIR(status->st_mode) ? MARK_DIRECTORY : 0;

	*find = (struct find){ .round = tree->round, .watch = branch->watch };
	strcpy(find->name, name);
	table_insert(&tree->finds_by_name, &find->slot, hash_text(name, branch->watch));
	list_append(&tree->finds, &find->link);
	if (S_ISREG(status->st_mode) && status->st_size)
		marks |= MARK_WRITTEN;
	record_at(tree, EVENT_CREATE, marks, branch, name);
}

static void drop_find(struct subtree *tree, struct find *find)
{
	table_remove(&tree->finds_by_name, &find->slot);
	list_remove(&find->link);
	free(find);
}

static bool was_announced(struct subtree *tree, int watch, const char *name)
{
	TABLE_EACH(find, &tree->finds_by_name, hash_text(name, watch), struct find, slot) {
		if (find->watch == watch && streq(find->name, name)) {
			drop_find(tree, find);
			return true;
		}
	}
	return false;
}

static void read_entries(struct subtree *tree, struct branch *branch, int directory)
{
	AUTO_DIR *entries = open_entries(directory);

	for (const struct dirent *entry; entries && (entry = next_entry(entries));) {
		struct stat status = { .st_mode = DTTOIF(entry->d_type) };
		bool is_unclear =
			entry->d_type == DT_UNKNOWN || (entry->d_type == DT_REG && branch->is_new);

		if (is_hidden_name(entry->d_name))
			continue;
		if (is_unclear)
			fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW);
		if (branch->is_new)
			announce(tree, branch, entry->d_name, &status);
		if (S_ISDIR(status.st_mode))
			sprout(tree, branch, entry->d_name, branch->is_new);
	}
}

static bool is_on_a_local_disk(int directory)
{
	struct statx facts;
	struct file_status status;

	/* A server that hangs must not be asked what it is. */
	if (statx(directory, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &facts) < 0 ||
	    ((facts.stx_attributes & STATX_ATTR_MOUNT_ROOT) && is_remote_mount(facts.stx_mnt_id)) ||
	    status_at(directory, "", &status) < 0)
		return false;

	const struct filesystem *filesystem = filesystem_of(directory, "", &status.id);
	return !filesystem->remote && !(filesystem->traits & TRAIT_UNSIZED);
}

static bool is_within(const struct branch *branch, const struct branch *ancestor)
{
	while (branch && branch != ancestor)
		branch = branch->parent;
	return branch;
}

/* Notices lag behind, so a path may have led to a directory that has since turned up elsewhere. */
static void give_watch(struct subtree *tree, struct branch *branch, int watch)
{
	struct branch *mistaken = find_by_watch(tree, watch);

	if (mistaken && is_within(branch, mistaken))
		return;
	if (mistaken) {
		unwatch(tree, mistaken);
		LIST_EACH(child, &mistaken->children, struct branch, sibling)
			cut(tree, child);
		list_append(&tree->missed, &mistaken->unvisited);
	}
	branch->watch = watch;
	table_insert(&tree->by_watch, &branch->by_watch, hash_u64(watch, 0));
}

/* Needs no notice, which an overflow may swallow and an unreadable ancestor does not give. */
static bool has_left_its_path(const struct subtree *tree)
{
	struct stat top, named;

	if (fstat(tree->top, &top) < 0 || top.st_nlink == 0)
		return true;
	if (stat(tree->top_path, &named) < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
	return named.st_dev != top.st_dev || named.st_ino != top.st_ino;
}

static int visit(struct subtree *tree, struct branch *branch)
{
	AUTO_FREE char *path = path_of(branch, "");
	AUTO_CLOSE int directory =
		*path ? open_directory_path(tree->top, path) : duplicate(tree->top);

	if (directory < 0)
		return directory;
	/* What is in it now may never have been below the watched path. */
	if (branch->is_new && has_left_its_path(tree))
		return -ENOENT;
	if (!is_on_a_local_disk(directory))
		return -EOPNOTSUPP;
	if (tree->by_watch.count >= tree->capacity)
		return -ENOSPC;

	int watch = notifier_watch(tree->notifier, directory, "");
	if (watch < 0)
		return watch;
	if (!branch->parent)
		notifier_watch_way(tree->notifier, tree->top_path);
	give_watch(tree, branch, watch);
	if (branch->watch != NO_WATCH && !tree->only_name)
		read_entries(tree, branch, directory);
	return 0;
}

static void visit_all(struct subtree *tree)
{
	while (!tree->failure && !list_empty(&tree->unvisited)) {
		struct branch *branch = LIST_FRONT(&tree->unvisited, struct branch, unvisited);

		list_remove(&branch->unvisited);
		int r = visit(tree, branch);
		if (r == -ENOSPC || r == -ENOMEM || (r < 0 && !branch->parent))
			tree->failure = r;
		else if (r < 0 && r != -EOPNOTSUPP)
			list_append(&tree->missed, &branch->unvisited);
	}
}

static void take_move(struct subtree *tree, const struct notice *notice, struct branch *to,
		      struct branch *from)
{
	AUTO_FREE char *path = path_of(to, notice->name);
	AUTO_FREE char *old_path = path_of(from, notice->from_name);
	struct branch *moved = find_child(tree, from, notice->from_name);
	struct branch *replaced = find_child(tree, to, notice->name);

	record(tree, EVENT_MOVE, notice->marks, path, old_path);
	if (!(notice->marks & MARK_DIRECTORY))
		return;
	tree->reshaped = true;
	if (!moved) {
		if (!replaced)
			sprout(tree, to, notice->name, false);
	} else if (is_within(to, moved) || is_within(from, replaced) || moved == tree->usurper) {
		/* An exchange comes as two moves, and the first has cut what the second means. */
		tree->overflowed = true;
	} else {
		tree->usurper = replaced ? moved : NULL;
		cut(tree, replaced);
		detach(tree, moved);
		attach(tree, moved, to, notice->name);
	}
}

static void take_arrival(struct subtree *tree, const struct notice *notice, struct branch *to)
{
	bool is_directory = notice->marks & MARK_DIRECTORY;
	bool has_content = notice->kind == EVENT_MOVE && !is_directory;

	if (was_announced(tree, notice->watch, notice->name) && !has_content)
		return;
	record_at(tree, EVENT_CREATE, notice->marks | (has_content ? MARK_WRITTEN : 0), to,
		  notice->name);
	if (is_directory && !tree->only_name)
		sprout(tree, to, notice->name, true);
	visit_all(tree);
}

static struct branch *branch_of(const struct subtree *tree, int watch, const char *name)
{
	if (tree->only_name && !streq(name, tree->only_name))
		return NULL;
	return find_by_watch(tree, watch);
}

static void take_departure(struct subtree *tree, unsigned marks, struct branch *from,
			   const char *name)
{
	was_announced(tree, from->watch, name);
	record_at(tree, EVENT_REMOVE, marks, from, name);
	cut(tree, find_child(tree, from, name));
}

static void take_notice(void *context, const struct notice *notice)
{
	struct subtree *tree = context;
	struct branch *to = branch_of(tree, notice->watch, notice->name);
	struct branch *from = branch_of(tree, notice->from_watch, notice->from_name);

	if (tree->has_moved)
		return;
	if (notice->kind == EVENT_OVERFLOW) {
		tree->overflowed = true;
	} else if (to && from) {
		was_announced(tree, notice->from_watch, notice->from_name);
		take_move(tree, notice, to, from);
	} else if (from) {
		take_departure(tree, notice->marks, from, notice->from_name);
	} else if (to && notice->kind == EVENT_REMOVE) {
		take_departure(tree, notice->marks, to, notice->name);
	} else if (to && notice->kind != EVENT_CHANGE) {
		take_arrival(tree, notice, to);
	} else if (to && (notice->marks & (MARK_WRITTEN | MARK_ATTRIBUTES))) {
		record_at(tree, EVENT_CHANGE, notice->marks, to, notice->name);
		/* It may have been closed to us. */
		tree->reshaped |= (notice->marks & MARK_DIRECTORY) != 0;
	}
}

static void end_watch(void *context, int watch)
{
	struct branch *branch = find_by_watch(context, watch);

	if (branch)
		unwatch(context, branch);
}

static void take_move_of_top(void *context)
{
	struct subtree *tree = context;

	tree->has_moved = true;
}

static void start_over(struct subtree *tree)
{
	cut(tree, tree->root);
	tree->usurper = NULL;
	tree->root = sprout(tree, NULL, "", false);
	visit_all(tree);
}

int subtree_update(struct subtree *tree)
{
	static const struct notice_hooks hooks = { take_notice, end_watch, take_move_of_top };

	if (tree->failure)
		return tree->failure;

	bool is_gone = has_left_its_path(tree);
	tree->round++;
	tree->reshaped = tree->overflowed = false;
	notifier_drain(tree->notifier, &hooks, tree);
	is_gone |= tree->has_moved;
	LIST_EACH(find, &tree->finds, struct find, link)
		if (find->round != tree->round)
			drop_find(tree, find);

	if (tree->overflowed) {
		start_over(tree);
		record(tree, EVENT_OVERFLOW, 0, "", "");
	}
	while (tree->reshaped && !list_empty(&tree->missed)) {
		struct list *first = tree->missed.next;
		list_remove(first);
		list_append(&tree->unvisited, first);
	}
	visit_all(tree);
	if (is_gone && !tree->is_removed)
		record(tree, EVENT_REMOVE, tree->only_name ? 0 : MARK_DIRECTORY, "", "");
	if (is_gone)
		tree->failure = -ESTALE;
	return tree->failure;
}

static int open_top(struct subtree *tree, const char *path)
{
	tree->top = open_directory_path(AT_FDCWD, path);
	if (tree->top != -ENOTDIR && tree->top != -ELOOP) {
		tree->top_path = xasprintf("%s/", path);
		return tree->top;
	}

	const char *name = strrchr(path, '/') + 1;
	tree->top_path = xstrndup(path, name - path);
	tree->only_name = xstrdup(name);
	tree->top = open_directory_path(AT_FDCWD, tree->top_path);
	return tree->top;
}

int subtree_open(const char *path, struct subtree **out)
{
	if (*path != '/')
		return -EINVAL;

	struct subtree *tree = NEW(struct subtree);
	tree->capacity = notifier_limit() / SHARE_OF_WATCHES;
	tree->notifier = notifier_open();
	list_init(&tree->unvisited);
	list_init(&tree->missed);
	list_init(&tree->finds);
	journal_init(&tree->journal, JOURNAL_BYTES);

	int r = open_top(tree, path);
	if (r >= 0)
		r = tree->notifier;
	if (r >= 0) {
		start_over(tree);
		r = tree->failure;
	}
	if (r < 0)
		subtree_close(tree);
	else
		*out = tree;
	return r;
}

void subtree_close(struct subtree *tree)
{
	if (!tree)
		return;

	closep(&tree->notifier);
	tree->notifier = -1;
	closep(&tree->top);
	cut(tree, tree->root);
	LIST_EACH(find, &tree->finds, struct find, link)
		drop_find(tree, find);
	table_free(&tree->by_name);
	table_free(&tree->by_watch);
	table_free(&tree->finds_by_name);
	journal_free(&tree->journal);
	free(tree->top_path);
	free(tree->only_name);
	free(tree);
}

struct journal *subtree_journal(struct subtree *tree)
{
	return &tree->journal;
}

int subtree_notifier(const struct subtree *tree)
{
	return tree->notifier;
}
