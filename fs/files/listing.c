#include "listing.h"

#include <limits.h>

#include "attributes.h"
#include "hidden.h"
#include "queue.h"

#define LONGEST_TRAIL 16
#define STATUS_REPLY_LIMIT (256 * KIB)
#define LISTING_REPLY_LIMIT (96 * MIB)
#define DEEPEST_LISTING 32

/* The number of records, if all of them are sound. */
static ssize_t count_records(struct call *call, struct status_reader reader)
{
	struct status_record record;
	ssize_t count = 0;
	int r;

	while ((r = status_read(call, &reader, &record)) > 0)
		count++;
	return r < 0 ? r : count;
}

static struct status_reader reader_of(const struct buf *output)
{
	return (struct status_reader){ buf_text(output), buf_text(output) + output->length };
}

static bool has_moved_since(const struct node *node, const struct look *look)
{
	return node->gone || node_last_placed(node) > look->changes_done ||
	       node_is_moving(node->parent);
}

bool merge_statuses(struct status_reader reader, struct node **nodes, size_t count,
		    const struct look *look)
{
	struct call unused = { 0 };
	struct status_record record;

	if (count_records(&unused, reader) != (ssize_t)count)
		return false;
	for (size_t i = 0; i < count && status_read(&unused, &reader, &record) > 0; i++)
		if (nodes[i] && !has_moved_since(nodes[i], look))
			node_observe(nodes[i], &record, look);
	return true;
}

static bool means_missing(int error)
{
	return error == -ENOENT || error == -ENOTDIR;
}

static void note_missing(struct node *node, const struct look *look)
{
	if (!node->parent || has_moved_since(node, look) || node_is_ahead_of(node, look))
		return;
	node_add_absent(node->parent, node->name)->checked = look_stamp(node->files, look);
}

static void add_path_argument(struct buf *script, const struct node *node)
{
	AUTO_FREE char *path = node_path(node);

	/* find would print the root's name as a slash, which no record can hold. */
	buf_putc(script, ' ');
	buf_add_shell_word(script, node == node->files->root ? "/." : path);
}

static int fetch_trail(struct call *call, struct node *node, size_t longest)
{
	struct files *files = node->files;
	struct look look = look_begin(files);
	struct node *trail[LONGEST_TRAIL];
	size_t count = 0;
	AUTO_BUF script = { 0 };
	AUTO_BUF output = { 0 };

	status_script_begin(&script, files->guest->gnu_tools);
	buf_puts(&script, "describe");
	for (struct node *next = node; next && count < longest;
	     next = next->directory ? next->directory->trail : NULL) {
		if (count && (next->absent || next->unborn || has_moved_since(next, &look) ||
			      script.length > SCRIPT_SIZE_LIMIT / 2))
			break;
		add_path_argument(&script, next);
		trail[count++] = node_ref(next);
	}

	int r = files_ask(call, files, &script, &output, STATUS_REPLY_LIMIT);
	if (r == 0 && !merge_statuses(reader_of(&output), trail, count, &look))
		r = fail(call, -EPROTO, "the sandbox's description of a file makes no sense");
	if (means_missing(r) && count == 1) {
		note_missing(node, &look);
		r = 0;
	}
	for (size_t i = 0; i < count; i++)
		node_unref(trail[i]);

	/* A name further down may be to blame, and that was only a guess. */
	if (count > 1 && (means_missing(r) || r == -EACCES || r == -ELOOP)) {
		node->directory->trail = NULL;
		r = 0;
	}
	if (r == 0)
		call->why[0] = '\0';
	return r;
}

int fetch_status(struct call *call, struct node *node)
{
	int r = queue_await(call, node->files, node_last_change(node))
			?: node_await_place(call, node);

	return node->gone ? 0 : r ?: fetch_trail(call, node, LONGEST_TRAIL);
}

static struct node *merge_child(struct node *directory, const struct status_record *record,
				const char *name, const struct look *look)
{
	struct node *child = node_child(directory, name)
				     ?: node_add(directory, name, record->status.mode & S_IFMT);

	return node_observe(child, record, look);
}

int fetch_name(struct call *call, struct node *directory, const char *name)
{
	struct files *files = directory->files;
	AUTO_BUF script = { 0 };
	AUTO_BUF output = { 0 };

	int r = node_await_place(call, directory);
	if (r < 0)
		return r;

	struct look look = look_begin(files);
	AUTO_FREE char *path = node_child_path(directory, name);
	status_script_begin(&script, files->guest->gnu_tools);
	script_call(&script, "describe", path, NULL);
	r = files_ask(call, files, &script, &output, STATUS_REPLY_LIMIT);
	if (r < 0 && !means_missing(r))
		return r;
	call->why[0] = '\0';
	if (has_moved_since(directory, &look) || directory->moving)
		return 0;

	struct node *child = node_child(directory, name);
	if (r < 0) {
		note_missing(child ?: node_add_absent(directory, name), &look);
		return 0;
	}

	struct status_reader reader = reader_of(&output);
	struct status_record record;
	if (status_read(call, &reader, &record) != 1)
		return fail(call, -EPROTO, "the sandbox's description of %s makes no sense", path);
	merge_child(directory, &record, name, &look);
	return 0;
}

struct merge {
	const struct listing_request *request;
	struct look look;
	/* The directories whose entries are coming, by depth. NULL where they are to be skipped. */
	struct node *open[DEEPEST_LISTING + 1];
	unsigned open_count;
	size_t next_root;
	uint64_t device;
	bool first_closed;
};

/* What the listing did not name is gone. */
static void complete_directory(struct node *directory, const struct look *look)
{
	LIST_EACH(child, &directory->directory->children, struct node, sibling)
		if (!child->seen && !child->hidden && !node_is_ahead_of(child, look) &&
		    child->checked <= look->started)
			node_detach(child);
	directory->directory->listed = look_stamp(directory->files, look);
	directory->directory->listed_after = look->changes_done;
}

static void close_directories(struct merge *merge, unsigned depth, bool complete)
{
	while (merge->open_count > depth) {
		AUTO_NODE *directory = merge->open[--merge->open_count];
		if (directory && complete && !directory->gone)
			complete_directory(directory, &merge->look);
	}
}

static void open_directory(struct merge *merge, struct node *node,
			   const struct status_record *record)
{
	if (!S_ISDIR(record->status.mode) || record->depth >= merge->request->depth)
		return;

	bool entered = node && node->directory && !record->closed && !node->moving &&
		       record->status.device == merge->device &&
		       !has_moved_since(node, &merge->look);
	merge->open[merge->open_count++] = entered ? node_ref(node) : NULL;
	if (!entered)
		return;
	node->directory->unused = node != merge->request->directories[0];
	LIST_EACH(child, &node->directory->children, struct node, sibling)
		child->seen = false;
}

/* Guessed directories may be missing from the reply, so they are known by their inodes. */
static struct node *match_root(struct merge *merge, const struct file_status *seen)
{
	const struct listing_request *request = merge->request;

	for (size_t i = merge->next_root; i < request->count; i++) {
		struct node *root = request->directories[i];
		if (i == 0 ||
		    (root->status.inode == seen->inode && root->status.device == seen->device)) {
			merge->next_root = i + 1;
			return has_moved_since(root, &merge->look) ? NULL : root;
		}
	}
	return NULL;
}

static struct node *merge_record(struct merge *merge, const struct status_record *record)
{
	if (record->depth == 0) {
		merge->first_closed |= merge->next_root == 0 && record->closed;
		merge->device = record->status.device;
		struct node *root = match_root(merge, &record->status);
		return root ? node_observe(root, record, &merge->look) : NULL;
	}

	struct node *parent = merge->open[record->depth - 1];
	if (!parent || parent->gone)
		return NULL;
	if (is_old_hidden_name(record->name)) {
		sweep_if_abandoned(parent, record->name, record->status.ctime.tv_sec);
		return NULL;
	}

	struct node *child = merge_child(parent, record, record->name, &merge->look);
	child->seen = true;
	return child;
}

static int merge_listing(struct call *call, struct merge *merge, const struct buf *output)
{
	const struct listing_request *request = merge->request;
	struct status_reader reader = reader_of(output);
	struct status_record record;
	ssize_t count = count_records(call, reader);
	int r = 0;

	if (count < 0)
		return (int)count;
	if (count == 0 || (size_t)count > request->most_entries + 2)
		return fail(call, -EPROTO, "the sandbox lists more or less than it was asked to");

	while (status_read(call, &reader, &record) > 0) {
		if (record.depth > merge->open_count) {
			r = fail(call, -EPROTO, "the sandbox lists a file without its directory");
			break;
		}
		close_directories(merge, record.depth, true);
		open_directory(merge, merge_record(merge, &record), &record);
	}

	bool cut_short = (size_t)count == request->most_entries + 2;
	if (request->depth == 1)
		request->directories[0]->directory->large = cut_short;
	close_directories(merge, 0, r == 0 && !cut_short);
	return r ?: merge->first_closed ? -EACCES : 0;
}

static void mark_fetching(const struct listing_request *request, bool fetching)
{
	for (size_t i = 0; i < request->count; i++) {
		struct directory *directory = request->directories[i]->directory;
		directory->fetching = fetching;
		directory->fetching_below = fetching && request->depth > 1;
	}
}

int fetch_listing(struct call *call, const struct listing_request *request)
{
	struct node *first = request->directories[0];
	struct files *files = first->files;
	struct merge merge = { .request = request, .look = look_begin(files) };
	AUTO_BUF script = { 0 };
	AUTO_BUF output = { 0 };

	/* One record is the directory's own, and one more shows that the limit was passed. */
	status_script_begin(&script, files->guest->gnu_tools);
	buf_printf(&script, "list_directories %u %zu", MIN(request->depth, DEEPEST_LISTING),
		   request->most_entries + 2);
	for (size_t i = 0; i < request->count && script.length < SCRIPT_SIZE_LIMIT / 2; i++)
		add_path_argument(&script, request->directories[i]);

	files->stats.listings++;
	mark_fetching(request, true);
	size_t limit = MIN((request->most_entries + 2) * (PATH_MAX + KIB), LISTING_REPLY_LIMIT);
	int r = files_ask(call, files, &script, &output, limit);
	if (r == 0) {
		cache_prune(files);
		r = merge_listing(call, &merge, &output);
	} else if (means_missing(r)) {
		note_missing(first, &merge.look);
		call->why[0] = '\0';
		r = 0;
	}
	mark_fetching(request, false);
	files_wake(files);
	return r;
}
