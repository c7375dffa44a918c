#include "state.h"

#include <limits.h>

#include "attributes.h"
#include "draft.h"
#include "failures.h"
#include "hidden.h"
#include "inode_numbers.h"
#include "reader.h"
#include "small_files.h"

#define TICK 0.1
/* Seconds without a byte on the link after which an unmount stops waiting. */
#define PATIENCE_FOR_CHANGES 10.0
#define PATIENCE_FOR_TIDYING 1.5

/* Most paths start at the home. With a guess in its place, the first one costs one round trip. */
static void blaze_trail(struct node *node, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);

	for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
		if (*name && !streq(name, ".") && strlen(name) <= NAME_MAX) {
			node->directory->trail = node_add(node, name, S_IFDIR);
			node = node->directory->trail;
		}
}

struct files *files_new(struct sandbox *sandbox, double cache_timeout)
{
	struct files *files = NEW(struct files);

	files->envd = sandbox->envd;
	files->guest = &sandbox->guest;
	files->cache_timeout = cache_timeout;
	files->mount_id = new_mount_id();
	files->parts_directory = xasprintf("%s/mounts/%s", sandbox->guest.spool, files->mount_id);
	files->control_directory =
		xasprintf("%s/mounts/%s", sandbox->guest.control, files->mount_id);
	files->hash_seed = random_u64();
	files->numbers = inode_numbers_new(sandbox->envd->sandbox_id);
	files->workers = workers_new();
	budget_open(sandbox->budget, &files->upload_memory);
	budget_open(sandbox->budget, &files->download_memory);
	pace_init(&files->upload_pace);
	pace_init(&files->download_pace);
	pthread_mutex_init(&files->lock, NULL);
	pthread_cond_init(&files->changed, NULL);
	pthread_cond_init(&files->queue.hurried, NULL);
	list_init(&files->queue.waiting);
	list_init(&files->failures);
	list_init(&files->drafts);
	list_init(&files->unsent_parts);
	list_init(&files->readers);
	list_init(&files->snapshots);
	files->root = node_new_loose(files, "", S_IFDIR);

	LOCKED(&files->lock);
	blaze_trail(files->root, files->guest->home);
	sweep_at_start(files);
	return files;
}

int files_ask(struct call *call, struct files *files, const struct buf *script, struct buf *output,
	      size_t limit)
{
	UNLOCKED(&files->lock);
	return script_run(call, files->envd, script, output, limit);
}

static void tick(void *context)
{
	struct files *files = context;
	struct call call = { .stop = &files->stopping };

	LOCKED(&files->lock);
	for (bool busy = true; busy && !files->stopping;) {
		{
			UNLOCKED(&files->lock);
			call_sleep(&call, TICK);
		}
		busy = drafts_tick(files);
		busy |= queue_tick(files);
		busy |= readers_tick(files);
		busy |= snapshots_tick(files, false);
	}
	files->ticking = false;
}

void files_keep_ticking(struct files *files)
{
	if (!files->ticking)
		workers_run(files->workers, tick, files);
	files->ticking = true;
}

/* Sends off what open files hold, except new content that has not been closed. */
static int await_earlier_changes(struct call *call, struct files *files)
{
	AUTO_BUF pending = { 0 };
	int r = 0;

	LIST_EACH(draft, &files->drafts, struct draft, link) {
		draft_ref(draft);
		buf_add(&pending, &draft, sizeof(void *));
	}

	struct draft **drafts = (struct draft **)pending.data;
	size_t count = pending.length / sizeof(void *);
	for (size_t i = 0; i < count; i++)
		if (!drafts[i]->replacing)
			draft_close(drafts[i], false);
	for (size_t i = 0; i < count; i++) {
		uint64_t due = drafts[i]->replacing ? drafts[i]->sealed_before_replacing
						    : drafts[i]->sealed;
		while (r == 0 && !drafts[i]->failed && drafts[i]->submitted < due)
			r = files_wait(call, files);
		draft_unref(drafts[i]);
	}
	return r ?: queue_await(call, files, files->queue.last_wanted);
}

int files_sync(struct call *call, struct files *files, struct buf *failures)
{
	LOCKED(&files->lock);
	return await_earlier_changes(call, files) ?: failures_report(call, files, failures);
}

void files_expire(struct files *files)
{
	LOCKED(&files->lock);
	files->expired_at = monotonic_now();
}

static bool is_transferring(const struct draft *draft)
{
	return !draft->failed && (draft->outstanding || draft->filling.length || draft->stage ||
				  !list_empty(&draft->parts));
}

static struct node *find_cached(struct files *files, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	struct node *node = files->root;

	for (char *rest = copy, *name; node && (name = strsep(&rest, "/"));)
		if (*name && !streq(name, "."))
			node = node_child(node, name);
	return node;
}

int files_cancel(struct files *files, const char *path)
{
	LOCKED(&files->lock);
	AUTO_NODE *within = node_ref(find_cached(files, path));

	if (!within)
		return -ENOENT;

	size_t count = readers_cancel(files, within);
	LIST_EACH(each, &files->drafts, struct draft, link) {
		AUTO_DRAFT *draft = draft_ref(each);
		if (!is_transferring(draft) || !node_is_within(draft->node, within))
			continue;
		AUTO_FREE char *name = node_path(draft->node);
		AUTO_FREE char *sentence = xasprintf("the upload of %s was cancelled", name);
		draft_fail(draft, -ECANCELED, sentence);
		count++;
	}
	return count ? 0 : -ENOENT;
}

void files_describe_transfers(struct files *files, const char *prefix, json_object *array)
{
	LOCKED(&files->lock);
	LIST_EACH(draft, &files->drafts, struct draft, link)
		if (is_transferring(draft))
			progress_describe(&draft->progress, draft->node, prefix, "upload", -1,
					  array);
	readers_describe(files, prefix, array);
}

struct files_stats files_stats(struct files *files)
{
	LOCKED(&files->lock);
	struct files_stats stats = files->stats;

	stats.pending_changes =
		files->queue.last_wanted > files->queue.done ? files->queue.length : 0;
	stats.unreported_failures = files->failure_count;
	stats.cached_nodes = files->names.count;
	stats.transfers = readers_count_busy(files);
	LIST_EACH(draft, &files->drafts, struct draft, link)
		stats.transfers += is_transferring(draft);
	stats.in_use = files->holders > 0;
	return stats;
}

void files_observe(struct files *files, void (*changed)(void *context, struct node *node),
		   void *context)
{
	LOCKED(&files->lock);
	files->observer = changed;
	files->observer_context = context;
}

void *node_observer(const struct node *node)
{
	return node->files->observer_context;
}

struct node *files_root(struct files *files)
{
	return files->root;
}

void node_hold(struct node *node)
{
	LOCKED(&node->files->lock);
	node->files->holders++;
	node_ref(node);
}

void node_drop(struct node *node)
{
	LOCKED(&node->files->lock);
	node->files->holders--;
	if (node->references == 1)
		node->was_read = false; /* The kernel has forgotten it, and its pages. */
	node_unref(node);
}

/* A call that gives up once nothing has moved on the link for a while. */
struct farewell {
	struct call call;
	struct link_watch replies;
	double patience;
};

static bool link_is_still(struct call *call)
{
	struct farewell *farewell = CONTAINER_OF(call, struct farewell, call);

	return link_silence(&farewell->replies) > farewell->patience;
}

static void deliver_last_changes(struct files *files)
{
	struct farewell farewell = {
		.call.abandoned = link_is_still,
		.replies = { files->envd->link, LINK_RECEIVED },
		.patience = PATIENCE_FOR_CHANGES,
	};

	LOCKED(&files->lock);
	if (await_earlier_changes(&farewell.call, files) == 0) {
		farewell.patience = PATIENCE_FOR_TIDYING;
		queue_await(&farewell.call, files, sweep_at_end(files));
	}
	files->stopping = true;
	pthread_cond_signal(&files->queue.hurried);
}

void files_close(struct files *files)
{
	deliver_last_changes(files);
	workers_free(files->workers);

	failures_report(&(struct call){ 0 }, files, NULL);
	snapshots_tick(files, true);
	node_detach(files->root);
	node_unref(files->root);
	table_free(&files->names);
	inode_numbers_free(files->numbers);
	buf_free(&files->litter);
	free(files->mount_id);
	free(files->parts_directory);
	free(files->control_directory);
	free(files);
}
