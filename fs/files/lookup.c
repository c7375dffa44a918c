#include "lookup.h"

#include <inttypes.h>
#include <limits.h>

#include "attributes.h"
#include "hidden.h"
#include "listing.h"
#include "walk.h"

/* A fetch can be overtaken by a rename or an expiry, but not for ever. */
#define MOST_FETCHES 50
/* Listing this many entries costs about as much as asking for one. */
#define ENTRIES_PER_MISS 2000
#define MISSES_IN_A_LARGE_DIRECTORY 8
#define MISS_MEMORY 1.0

extern const char guest_read_sh[];

static int keeps_changing(struct call *call, const struct node *node)
{
	AUTO_FREE char *path = node_path(node);

	return fail(call, -EIO, "the sandbox gives no steady answer about %s", path);
}

int ensure_status(struct call *call, struct node *node)
{
	double asked = monotonic_now();

	for (unsigned fetches = 0; !node->gone; fetches++) {
		/* A look that was overtaken by an expiry is still no older than this question. */
		if (node_is_fresh(node, asked) || node->checked >= asked)
			return 0;

		int r = fetches < MOST_FETCHES ? fetch_status(call, node)
					       : keeps_changing(call, node);
		if (r < 0)
			return r;
	}
	return -ESTALE;
}

int ensure_listing(struct call *call, struct node *directory)
{
	double asked = monotonic_now();

	if (!directory->directory)
		return -ENOTDIR;
	for (unsigned fetches = 0; !directory->gone; fetches++) {
		if (listing_is_fresh(directory, asked) || directory->directory->listed >= asked)
			return 0;

		int r = fetches < MOST_FETCHES
				? walk_fetch(call, directory, FOR_READING, fetches == 0)
				: keeps_changing(call, directory);
		if (r < 0)
			return r;
	}
	return directory->removed ? -ENOENT : -ESTALE;
}

/* Ask for single names until that has cost as much as the listing would. */
static bool is_worth_listing(struct node *parent, const struct node *child)
{
	struct directory *directory = parent->directory;
	double now = monotonic_now();
	size_t patience = (child && !child->absent) + directory->child_count / ENTRIES_PER_MISS +
			  (directory->large ? MISSES_IN_A_LARGE_DIRECTORY : 0);

	if (now - directory->missed_at > MISS_MEMORY)
		directory->misses = 0;
	directory->missed_at = now;
	if (parent->files->cache_timeout == 0 || directory->child_count >= MOST_ENTRIES ||
	    (child && child == directory->trail && !child->absent) ||
	    directory->misses++ < patience)
		return false;
	directory->misses = 0;
	return true;
}

static int fetch_child(struct call *call, struct node *directory, const char *name, bool first_try)
{
	AUTO_NODE *child = node_ref(node_child(directory, name));
	bool awaits_change = child && node_last_change(child) > directory->files->queue.done;

	if (first_try && !awaits_change && is_worth_listing(directory, child)) {
		bool whole = directory->directory->large ||
			     directory->directory->child_count > ENTRIES_PER_MISS;
		int r = walk_fetch(call, directory, whole ? FOR_READING : FOR_LOOKUP, true);
		/* A name can be looked up where none can be listed. */
		if (r != -EACCES && r != -EOVERFLOW && r != -EMSGSIZE)
			return r;
		call->why[0] = '\0';
		return 0;
	}
	return child && !child->absent ? fetch_status(call, child)
				       : fetch_name(call, directory, name);
}

/* 0, -ENOENT, or -EWOULDBLOCK if the cache cannot say. */
static int consult_cache(struct node *directory, const char *name, double asked, struct node **out)
{
	struct node *child = node_child(directory, name);

	if (child && (node_is_fresh(child, asked) || child->checked >= asked)) {
		*out = child;
		return child->absent ? -ENOENT : 0;
	}
	if (child && !child->absent)
		return -EWOULDBLOCK;
	return listing_is_fresh(directory, asked) || directory->directory->listed >= asked
		       ? -ENOENT
		       : -EWOULDBLOCK;
}

int find_child(struct call *call, struct node *directory, const char *name, struct node **out)
{
	double asked = monotonic_now();
	struct node *child = NULL;

	if (!directory->directory)
		return -ENOTDIR;
	if (is_old_hidden_name(name))
		return -ENOENT;
	for (unsigned fetches = 0; !directory->gone; fetches++) {
		int r = consult_cache(directory, name, asked, &child);
		if (r == 0)
			*out = node_ref(child);
		if (r != -EWOULDBLOCK)
			return r;

		r = fetches < MOST_FETCHES ? fetch_child(call, directory, name, fetches == 0)
					   : keeps_changing(call, directory);
		if (r < 0)
			return r;
	}
	return directory->removed ? -ENOENT : -ESTALE;
}

int node_lookup(struct call *call, struct node *directory, const char *name, struct node_entry *out)
{
	LOCKED(&directory->files->lock);
	AUTO_NODE *child = NULL;

	int r = find_child(call, directory, name, &child);
	if (r == -ENOENT && !directory->gone)
		walk_note_miss(directory);
	if (r < 0)
		return r;
	walk_note_use(directory, FOR_LOOKUP);
	directory->directory->trail = child;
	*out = node_entry(child);
	return 0;
}

int node_peek(struct node *directory, const char *name, struct node_entry *out)
{
	LOCKED(&directory->files->lock);
	struct node *child = NULL;

	int r = directory->directory ? consult_cache(directory, name, monotonic_now(), &child)
				     : -ENOTDIR;
	if (r == 0)
		*out = node_entry(child);
	return r;
}

int node_getattr(struct call *call, struct node *node, struct attributes *out)
{
	LOCKED(&node->files->lock);
	bool name_may_be_cached = monotonic_now() < node->leased_until || !node->opens;

	/* ESTALE makes the kernel look a name up again, but fstat() should work on any open file.
	 */
	int r = ensure_status(call, node);
	if (r < 0 && !(r == -ESTALE && (node->removed || !name_may_be_cached)))
		return r;
	*out = node_lease(node);
	return 0;
}

int node_list(struct call *call, struct node *directory,
	      void (*visit)(void *context, const char *name, ino_t inode, mode_t type),
	      void *context)
{
	LOCKED(&directory->files->lock);

	int r = ensure_listing(call, directory);
	if (r < 0)
		return r;
	walk_note_use(directory, FOR_READING);
	LIST_EACH(child, &directory->directory->children, struct node, sibling)
		if (!child->absent && !child->hidden)
			visit(context, child->name, node_number(child),
			      child->status.mode & S_IFMT);
	return 0;
}

static int ask_about(struct call *call, struct node *node, const char *function, struct buf *output)
{
	AUTO_BUF script = { 0 };

	int r = node_await_place(call, node);
	if (r < 0)
		return r;

	AUTO_FREE char *path = node_path(node);
	script_begin(&script, guest_read_sh);
	script_call(&script, function, path, NULL);
	return files_ask(call, node->files, &script, output, PATH_MAX - 1);
}

int node_readlink(struct call *call, struct node *node, struct buf *target, struct buf *path)
{
	LOCKED(&node->files->lock);

	int r = ensure_status(call, node);
	if (r == 0 && !node->target) {
		AUTO_BUF output = { 0 };
		r = ask_about(call, node, "read_link", &output);
		if (r == 0 && (!output.length || strlen(output.data) != output.length))
			r = fail(call, -EPROTO, "the sandbox gives a target that no link can have");
		if (r == 0 && !node->target)
			node->target = buf_take(&output);
	}
	if (r < 0 || node->gone)
		return r ?: -ESTALE;

	AUTO_FREE char *place = node_path(node);
	buf_puts(path, place);
	buf_puts(target, node->target);
	return 0;
}

static bool parse_filesystem(const char *text, struct statvfs *out)
{
	uint64_t values[7];

	for (size_t i = 0; i < COUNT_OF(values); i++) {
		char *end;
		values[i] = strtoull(text, &end, 10);
		if (end == text)
			return false;
		text = end;
	}
	*out = (struct statvfs){
		.f_bsize = values[0],
		.f_frsize = values[0],
		.f_blocks = values[1],
		.f_bfree = values[2],
		.f_bavail = values[3],
		.f_files = values[4],
		.f_ffree = values[5],
		.f_favail = values[5],
		.f_namemax = MIN(values[6], NAME_MAX),
	};
	return true;
}

/* The nearest directory that the sandbox has by now. */
static struct node *settled_directory(struct node *node)
{
	struct files *files = node->files;

	while (node && (!node->directory || node_last_placed(node) > files->queue.done))
		node = node->parent;
	return node && !node->gone ? node : files->root;
}

int node_statfs(struct call *call, struct node *node, struct statvfs *out)
{
	struct files *files = node->files;
	LOCKED(&files->lock);
	AUTO_NODE *directory = node_ref(settled_directory(node));
	struct look look = look_begin(files);
	AUTO_BUF output = { 0 };

	if (files->filesystem.device == directory->status.device &&
	    files->filesystem.changes == files->queue.done &&
	    files->filesystem.checked >
		    MAX(files->expired_at, look.started - files->cache_timeout)) {
		*out = files->filesystem.value;
		return 0;
	}

	int r = ask_about(call, directory, "describe_filesystem", &output);
	if (r < 0)
		return r;
	if (!parse_filesystem(buf_text(&output), out))
		return fail(call, -EPROTO, "the sandbox's description of its disk makes no sense");
	files->filesystem.device = directory->status.device;
	files->filesystem.changes = look.changes_done;
	files->filesystem.checked = look.started;
	files->filesystem.value = *out;
	return 0;
}
