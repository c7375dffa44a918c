#include <e2bfs/tree/batch.h>

#include <string.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/task.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/item/synthetic.h>

#define VERDICTS 64
/* Seconds. It takes far longer for a pid to come round again. */
#define VERDICT_LIFE 0.5

struct batch {
	struct handle handle;
	struct batches *batches;
	struct list link;
	pid_t leader;
	bool raw_links;
};

struct verdict {
	pid_t thread, leader;
	double until;
};

struct batches {
	struct mount *mount;
	atomic_uint count, with_raw_links;

	pthread_mutex_t lock;
	struct list open;
	struct verdict verdicts[VERDICTS];
};

struct batches *batches_new(struct mount *mount)
{
	struct batches *batches = NEW(struct batches);

	batches->mount = mount;
	pthread_mutex_init(&batches->lock, NULL);
	list_init(&batches->open);
	return batches;
}

void batches_free(struct batches *batches)
{
	free(batches);
}

static bool leads_a_batch(void *context, pid_t process)
{
	struct batches *batches = context;

	LIST_EACH(batch, &batches->open, struct batch, link)
		if (batch->leader == process)
			return true;
	return false;
}

static bool leads_with_raw_links(void *context, pid_t process)
{
	struct batches *batches = context;

	LIST_EACH(batch, &batches->open, struct batch, link)
		if (batch->leader == process && batch->raw_links)
			return true;
	return false;
}

bool batches_want_raw_links(struct batches *batches, const struct call *call)
{
	if (!call->batch || !batches->with_raw_links)
		return false;

	LOCKED(&batches->lock);
	return task_find_ancestor(call->pid, leads_with_raw_links, batches);
}

pid_t batches_leader_of(struct batches *batches, pid_t thread)
{
	if (batches->count == 0 || thread <= 0)
		return 0;

	struct verdict *verdict = &batches->verdicts[thread % VERDICTS];
	double now = monotonic_now();

	LOCKED(&batches->lock);
	if (verdict->thread != thread || now >= verdict->until)
		*verdict = (struct verdict){
			.thread = thread,
			.leader = task_find_ancestor(thread, leads_a_batch, batches),
			.until = now + VERDICT_LIFE,
		};
	return verdict->leader;
}

static ssize_t read_nothing(struct call *call, struct handle *handle, char *buffer, size_t size,
			    off_t offset)
{
	return 0;
}

static void end_batch(struct call *call, struct handle *handle)
{
	AUTO_FREE struct batch *batch = CONTAINER_OF(handle, struct batch, handle);
	struct batches *batches = batch->batches;

	LOCKED(&batches->lock);
	list_remove(&batch->link);
	batches->count--;
	batches->with_raw_links -= batch->raw_links;
	memset(batches->verdicts, 0, sizeof(batches->verdicts));
}

static int begin_batch(struct call *call, struct item item, int flags, struct handle **out)
{
	static const struct handle_ops ops = { .read = read_nothing, .release = end_batch };
	struct batches *batches = item.object;
	struct task_status task;

	if (!task_status_read(call->pid, &task))
		return fail(call, -ESRCH,
			    "a batch cannot be told from other processes: run it in the PID "
			    "namespace of e2bfs");

	struct batch *batch = NEW(struct batch);
	*batch = (struct batch){
		.handle = { .ops = &ops, .direct = true },
		.batches = batches,
		.leader = task.process,
		.raw_links = item.tag,
	};
	*out = &batch->handle;

	LOCKED(&batches->lock);
	list_append(&batches->open, &batch->link);
	batches->count++;
	batches->with_raw_links += batch->raw_links;
	memset(batches->verdicts, 0, sizeof(batches->verdicts));
	return 0;
}

static int getattr(struct call *call, struct item item, struct attributes *out)
{
	*out = fixed_attributes(((struct batches *)item.object)->mount, item, S_IFREG | S_IRUSR);
	return 0;
}

struct item batches_file(struct batches *batches, bool raw_links)
{
	static const struct item_ops ops = { .getattr = getattr, .open = begin_batch };

	return (struct item){ .ops = &ops, .object = batches, .tag = raw_links };
}
