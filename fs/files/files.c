/* The engine as a whole: its start and end, barriers, and what it is doing. */
#include "cache/freshness.h"
#include "cache/inode_numbers.h"
#include "fetch/ensure.h"
#include "fetch/guesses.h"
#include "fetch/leftovers.h"
#include "fetch/ways.h"
#include "ops/space.h"
#include "ops/unlock.h"
#include "queue/holders.h"
#include "queue/pins.h"
#include "read/reader.h"
#include "read/small_files.h"
#include "write/drafts.h"

/* Seconds without a sign of life on the link after which these stop waiting. */
#define PATIENCE_AT_START 3.0
#define PATIENCE_FOR_CHANGES 10.0

/* A call that gives up once no byte that counts has come over the link for a while. */
struct impatient {
	struct call call;
	struct link_watch replies;
	double patience;
};

static bool link_is_still(struct call *call)
{
	struct impatient *impatient = CONTAINER_OF(call, struct impatient, call);

	return link_silence(&impatient->replies) > impatient->patience;
}

static struct impatient impatient_call(const struct files *files, enum link_bytes counts,
				       double patience)
{
	return (struct impatient){
		.call.abandoned = link_is_still,
		.replies = { files->channel->link, counts },
		.patience = patience,
	};
}

static bool tick(struct files *files)
{
	bool busy = drafts_tick(files);

	busy |= unlocks_tick(files);
	busy |= pins_tick(files);
	busy |= queue_tick(files);
	busy |= contents_tick(files, false);
	return busy;
}

static void sweep(void *context)
{
	struct files *files = context;
	struct impatient start = impatient_call(files, LINK_ANSWERED, PATIENCE_AT_START);

	LOCKED(&files->lock);
	sweep_dead_mounts(&start.call, files);
	queue_await(&start.call, files, queue_last(files));
}

static void look_around(struct files *files)
{
	struct workers *sweeper = workers_new();
	struct impatient start = impatient_call(files, LINK_ANSWERED, PATIENCE_AT_START);

	workers_run(sweeper, sweep, files);
	pthread_mutex_lock(&files->lock);
	blaze_trail(&start.call, files, files->user->home);
	pthread_mutex_unlock(&files->lock);
	workers_free(sweeper);
}

struct files *files_new(struct channel *channel, struct budget *budget, const char *sandbox_id,
			struct files_options options)
{
	struct files *files = NEW(struct files);

	files->channel = channel;
	files->user = &channel->user;
	files->options = options;
	files->workers = workers_new();
	files->tick = tick;
	budget_open(budget, &files->upload_memory);
	budget_open(budget, &files->download_memory);
	pthread_mutex_init(&files->lock, NULL);
	pthread_cond_init(&files->changed, NULL);

	files->cache = cache_new(files);
	files->contents = contents_new();
	files->drafts = drafts_new();
	files->failures = failures_new();
	files->freshness = freshness_new();
	files->guesses = guesses_new();
	files->holders = holders_new();
	files->inode_numbers = inode_numbers_new(sandbox_id);
	files->pins = pins_new();
	files->queue = queue_new();
	files->small_files = small_files_new();
	files->space = space_new();
	files->unlocks = unlocks_new(files);
	files->ways = ways_new();
	look_around(files);
	return files;
}

/* Sends off what open files hold, except new content that has not been closed. */
static int await_earlier_changes(struct call *call, struct files *files)
{
	int r = drafts_flush(call, files);

	if (r < 0)
		return r;
	return queue_await(call, files, queue_last_wanted(files));
}

static void deliver_last_changes(struct files *files)
{
	struct impatient farewell = impatient_call(files, LINK_RECEIVED, PATIENCE_FOR_CHANGES);

	LOCKED(&files->lock);
	await_earlier_changes(&farewell.call, files);
	files->stopping = true;
	contents_tick(files, true);
	queue_tick(files);
}

void files_close(struct files *files)
{
	deliver_last_changes(files);
	workers_free(files->workers);

	small_files_free(files->small_files);
	queue_free(files->queue);
	unlocks_free(files->unlocks);
	holders_free(files->holders);
	cache_free(files->cache);
	failures_free(files->failures);
	inode_numbers_free(files->inode_numbers);
	free(files->contents);
	free(files->drafts);
	free(files->freshness);
	free(files->guesses);
	free(files->pins);
	free(files->space);
	free(files->ways);
	free(files);
}

int files_sync(struct call *call, struct files *files, struct buf *failures)
{
	LOCKED(&files->lock);

	int r = await_earlier_changes(call, files);
	if (r < 0)
		return r;
	return failures_report(call, files, failures);
}

void files_expire(struct files *files)
{
	LOCKED(&files->lock);
	doubt_all(files);
}

static struct node *find_cached(struct files *files, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	struct node *node = cache_root(files);

	for (char *rest = copy, *name; node && (name = strsep(&rest, "/"));)
		if (*name && !streq(name, "."))
			node = node_child(node, name);
	return node;
}

int files_cancel(struct files *files, const char *path)
{
	LOCKED(&files->lock);
	AUTO_NODE *within = node_ref(find_cached(files, path));

	return within && readers_cancel(within) + drafts_cancel(within) ? 0 : -ENOENT;
}

void files_describe_transfers(struct files *files, const char *prefix, json_object *array)
{
	LOCKED(&files->lock);
	drafts_describe(files, prefix, array);
	contents_describe(files, prefix, array);
}

struct files_stats files_stats(struct files *files)
{
	LOCKED(&files->lock);
	struct files_stats stats = files->counts;

	stats.pending_changes = queue_pending(files);
	stats.unreported_failures = failures_count(files);
	stats.cached_nodes = cache_size(files);
	stats.transfers = contents_count_busy(files) + drafts_count_busy(files);
	return stats;
}

void files_observe(struct files *files, struct files_observer observer)
{
	LOCKED(&files->lock);
	files->observer = observer;
}

void *node_observer(const struct node *node)
{
	return node->files->observer.context;
}

struct node *files_root(struct files *files)
{
	return cache_root(files);
}

void node_hold(struct node *node)
{
	LOCKED(&node->files->lock);
	node->files->counts.holders++;
	node_ref(node);
}

void node_drop(struct node *node)
{
	LOCKED(&node->files->lock);
	node->files->counts.holders--;
	if (node->references == 1)
		node->version.pages_whole = false; /* The kernel has forgotten it, and its pages. */
	node_unref(node);
}
