#include "small_files.h"

#include <archive.h>
#include <archive_entry.h>

#include "attributes.h"
#include "draft.h"

#define SMALL_FILE (128 * KIB)
#define RUN_PAUSE 1.0     /* Seconds after which a run of reads counts as over. */
#define SNAPSHOT_LIFE 5.0 /* Seconds. */
#define SHORTEST_RUN 3
#define FEWEST_FILES 16
#define MOST_FILES 1024
#define GROWTH 4
#define MOST_BYTES (6 * MIB)
#define MOST_VISITS 20000
#define TAR_OVERHEAD (2 * KIB)
#define TAR_PADDING (32 * KIB)

extern const char guest_read_sh[];

struct snapshot {
	struct list link;
	struct node *node;
	unsigned version;
	double made;
	size_t length;
	char bytes[];
};

struct wanted {
	struct node *node; /* Held. */
	char *path;
	unsigned version;
};

struct selection {
	struct wanted files[MOST_FILES];
	size_t count, most, bytes, most_bytes, visits;
	struct buf arguments;
};

static unsigned version_of(const struct node *node)
{
	return node->edits + node->doubts;
}

static size_t cost_of(size_t length)
{
	return sizeof(struct snapshot) + length;
}

void snapshot_forget(struct node *node)
{
	AUTO_FREE struct snapshot *snapshot = TAKE(node->snapshot);

	if (!snapshot)
		return;
	list_remove(&snapshot->link);
	budget_give(&node->files->download_memory, cost_of(snapshot->length));
}

static bool is_small(const struct node *node)
{
	return S_ISREG(node->status.mode) && node->status.size > 0 &&
	       node->status.size <= SMALL_FILE && !node->hidden && !node->gone;
}

static bool is_full(const struct selection *selection)
{
	return selection->count == selection->most || selection->bytes >= selection->most_bytes ||
	       selection->visits >= MOST_VISITS ||
	       selection->arguments.length > SCRIPT_SIZE_LIMIT / 2;
}

static void select_file(struct selection *selection, struct node *node)
{
	struct wanted *wanted = &selection->files[selection->count++];

	*wanted = (struct wanted){ node_ref(node), node_path(node), version_of(node) };
	selection->bytes += node->status.size + TAR_OVERHEAD + strlen(wanted->path);
	buf_putc(&selection->arguments, ' ');
	buf_add_shell_word(&selection->arguments, wanted->path);
}

static void select_below(struct selection *selection, struct node *node)
{
	const struct files *files = node->files;

	selection->visits++;
	if (node->moving || node->placed > files->queue.done)
		return;
	if (is_small(node) && !node->snapshot && !(node->was_read && node->pages_valid) &&
	    !node->draft && node->changed <= files->queue.done && node_permits(node, R_OK))
		select_file(selection, node);
	if (!node->directory)
		return;
	LIST_EACH(child, &node->directory->children, struct node, sibling) {
		if (is_full(selection))
			break;
		select_below(selection, child);
	}
}

/* In the order in which a walk would come to them, and then those that it may have passed over. */
static void select_following(struct selection *selection, struct node *node,
			     const struct node *scope)
{
	for (; node != scope && node->parent; node = node->parent) {
		const struct list *children = &node->parent->directory->children;
		for (struct list *at = node->sibling.next;
		     at != &node->sibling && !is_full(selection); at = at->next)
			if (at != children)
				select_below(selection, CONTAINER_OF(at, struct node, sibling));
	}
}

static void keep_member(struct archive *tar, struct archive_entry *entry,
			const struct wanted *wanted)
{
	struct node *node = wanted->node;
	struct files *files = node->files;
	size_t length = (size_t)node->status.size;

	if (!is_small(node) || node->snapshot || version_of(node) != wanted->version ||
	    archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) ||
	    archive_entry_size(entry) != node->status.size ||
	    archive_entry_mtime(entry) != node->status.mtime.tv_sec ||
	    !budget_try_take(&files->download_memory, cost_of(length)))
		return;

	node->snapshot = xmalloc(cost_of(length));
	*node->snapshot = (struct snapshot){
		.node = node, .version = wanted->version, .made = monotonic_now(), .length = length
	};
	list_append(&files->snapshots, &node->snapshot->link);
	if (archive_read_data(tar, node->snapshot->bytes, length) != (la_ssize_t)length)
		snapshot_forget(node);
	else
		files->stats.files_downloaded++;
}

/* Members come in the order asked for, less those that could not be read. */
static void unpack(const struct selection *selection, const struct buf *output)
{
	struct archive *tar = must_have(archive_read_new());
	struct archive_entry *entry;
	size_t next = 0;

	archive_read_support_format_tar(tar);
	bool open = archive_read_open_memory(tar, output->data, output->length) == ARCHIVE_OK;
	while (open && next < selection->count &&
	       archive_read_next_header(tar, &entry) == ARCHIVE_OK) {
		const char *name = archive_entry_pathname(entry) ?: "";
		name += name[0] == '.';
		while (next < selection->count && !streq(name, selection->files[next].path))
			next++;
		if (next < selection->count)
			keep_member(tar, entry, &selection->files[next++]);
	}
	archive_read_free(tar);
}

/* Only a guess, so it is tried once, and a failure is for the ordinary read to find again. */
static void fetch(struct call *call, struct files *files, const struct selection *selection)
{
	size_t limit = selection->bytes + TAR_PADDING;
	struct retry retry = retry_begin(call, files->envd->link);
	AUTO_BUF script = { 0 };
	AUTO_BUF output = { 0 };
	double began = monotonic_now();
	int r;

	script_begin(&script, guest_read_sh);
	buf_printf(&script, "pack_files %zu%s\n", limit, selection->arguments.data);
	{
		UNLOCKED(&files->lock);
		r = script_try(&retry, files->envd, &script, &output, limit);
	}
	call->why[0] = '\0';
	if (r == 0)
		pace_succeeded(&files->download_pace, output.length, monotonic_now() - began);
	if (output.length)
		unpack(selection, &output);
	files_keep_ticking(files);
}

static void fetch_ahead(struct call *call, struct node *node)
{
	struct files *files = node->files;
	struct small_reads *run = &files->small_reads;
	AUTO_FREE struct selection *selection = NEW(struct selection);
	bool paid_off = run->guess.fetched && run->guess.used * 2 >= run->guess.fetched;

	run->window = paid_off ? MIN(run->window * GROWTH, MOST_FILES) : FEWEST_FILES;
	selection->most = run->window;
	selection->most_bytes = MIN(GROWTH * files->download_pace.size, MOST_BYTES);
	select_file(selection, node);
	select_following(selection, node, run->scope);

	if (selection->count > 1) {
		run->guess.fetched = selection->count;
		run->guess.used = 0;
		run->fetching = true;
		fetch(call, files, selection);
		run->fetching = false;
		files_wake(files);
	}
	for (size_t i = 0; i < selection->count; i++) {
		node_unref(selection->files[i].node);
		free(selection->files[i].path);
	}
	buf_free(&selection->arguments);
}

static bool run_is_on(const struct files *files)
{
	return files->small_reads.scope && !files->small_reads.scope->gone &&
	       monotonic_now() - files->small_reads.guess.when < RUN_PAUSE;
}

static void extend_run(struct node *node)
{
	struct files *files = node->files;
	struct small_reads *run = &files->small_reads;
	struct node *scope = run_is_on(files) ? run->scope : node->parent;

	if (!run_is_on(files))
		run->length = run->guess.fetched = 0;
	while (!node_is_within(node, scope))
		scope = scope->parent;
	node_ref(scope);
	node_unref(run->scope);
	run->scope = scope;
	run->length += !node->was_read;
	run->guess.when = monotonic_now();
}

bool snapshot_is_likely(const struct node *node)
{
	const struct files *files = node->files;

	return node->snapshot || (is_small(node) && run_is_on(files) &&
				  files->small_reads.length + 1 >= SHORTEST_RUN);
}

ssize_t snapshot_read(struct call *call, struct node *node, char *buffer, size_t size, off_t offset)
{
	struct files *files = node->files;
	struct small_reads *run = &files->small_reads;
	int r = 0;

	if (offset == 0 && is_small(node) && files->cache_timeout > 0) {
		extend_run(node);
		while (r == 0 && run->fetching && !node->snapshot)
			r = files_wait(call, files);
		if (r == 0 && !node->snapshot && is_small(node) && run->length >= SHORTEST_RUN &&
		    !node->was_read)
			fetch_ahead(call, node);
		run->guess.used += node->snapshot != NULL;
		run->guess.when = monotonic_now();
	}
	if (node->snapshot && (node->snapshot->version != version_of(node) || node->gone))
		snapshot_forget(node);
	if (r < 0 || !node->snapshot)
		return r ?: -ENODATA;

	const struct snapshot *snapshot = node->snapshot;
	size_t start = MIN((size_t)offset, snapshot->length);
	size_t length = MIN(size, snapshot->length - start);
	memcpy(buffer, snapshot->bytes + start, length);
	if (start + length == snapshot->length)
		snapshot_forget(node);
	return (ssize_t)length;
}

bool snapshots_tick(struct files *files, bool all)
{
	double now = monotonic_now();

	LIST_EACH(snapshot, &files->snapshots, struct snapshot, link) {
		if (!all && now - snapshot->made < SNAPSHOT_LIFE)
			break;
		snapshot_forget(snapshot->node);
	}
	if (all)
		node_unref(TAKE(files->small_reads.scope));
	return !list_empty(&files->snapshots);
}
