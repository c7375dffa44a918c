#include "queue.h"

#include "attributes.h"
#include "batch.h"
#include "draft.h"
#include "failures.h"
#include "listing.h"

/* Seconds for which records that nobody waits for gather, and the last may yet be amended. */
#define GATHERING 0.1
#define AMENDING 0.02
#define LONGEST_QUEUE 8192
#define MOST_LITTER (256 * KIB)
#define MOST_RESENDS 5
#define LONE_FILES_FOR_A_HINT 100

static void send_all(void *context);

static struct change *first_change(struct files *files)
{
	return LIST_FRONT(&files->queue.waiting, struct change, link);
}

static void note_change(struct node *node, uint64_t number)
{
	if (!node)
		return;
	node->changed = number;
	node->changed_unseen = true;
}

uint64_t queue_submit(struct files *files, struct change *change)
{
	struct queue *queue = &files->queue;

	change->number = ++queue->submitted;
	change->touched = monotonic_now();
	note_change(change->subject, change->number);
	note_change(change->other, change->number);
	if (change->affects_links)
		queue->last_linked = change->number;
	if (!change->quiet)
		queue->last_wanted = change->number;
	if (change->subject && change->places)
		change->subject->placed = change->number;
	for (size_t i = 0; i < COUNT_OF(change->directories) && change->directories[i]; i++) {
		change->directories[i]->changed = change->number;
		node_mark_modified(change->directories[i]);
	}

	list_append(&queue->waiting, &change->link);
	queue->length++;
	if (!queue->sending)
		workers_run(files->workers, send_all, files);
	queue->sending = true;
	return change->number;
}

void queue_hurry(struct files *files, uint64_t number)
{
	if (number <= files->queue.hurry_until)
		return;
	files->queue.hurry_until = number;
	pthread_cond_signal(&files->queue.hurried);
}

int queue_run(struct call *call, struct files *files, struct change *change, struct waiter *waiter)
{
	int r = 0;

	waiter->call = call;
	change->waiter = waiter;
	queue_hurry(files, queue_submit(files, change));
	while (!waiter->done && r == 0)
		r = files_wait(call, files);
	if (waiter->done)
		return waiter->result;

	change->waiter = NULL;
	change->abandoned = true;
	return r;
}

int queue_deliver(struct call *call, struct files *files, struct change *change)
{
	if (!call->deferred)
		return queue_run(call, files, change, &(struct waiter){ 0 });
	queue_submit(files, change);
	return 0;
}

int queue_await(struct call *call, struct files *files, uint64_t number)
{
	int r = 0;

	queue_hurry(files, number);
	while (files->queue.done < number && r == 0)
		r = files_wait(call, files);
	return files->queue.done < number ? r : 0;
}

int queue_admit(struct call *call, struct files *files)
{
	int r = link_check(call, files->envd->link);

	if (r == 0 && files->queue.length > LONGEST_QUEUE)
		r = queue_await(call, files, files->queue.submitted - LONGEST_QUEUE);
	return r;
}

struct change *queue_amendable_put(struct node *node)
{
	struct change *last = LIST_BACK(&node->files->queue.waiting, struct change, link);

	if (!last || !last->is_put || last->subject != node || last->taken || last->again)
		return NULL;
	last->touched = monotonic_now();
	return last;
}

void queue_keep_litter(struct files *files, const struct buf *paths)
{
	/* What is dropped here is swept up when the mount ends. */
	if (files->litter.length < MOST_LITTER)
		buf_add(&files->litter, paths->data, paths->length);
}

/* An empty step, for the sake of the litter that goes with every batch. */
static void submit_sweep(struct files *files)
{
	struct change *change = change_new("tidy", xstrdup(files->parts_directory));

	script_call(&change->step, ":", NULL);
	change->quiet = change->repeatable = true;
	queue_submit(files, change);
}

void queue_add_litter(struct files *files, const struct buf *paths)
{
	queue_keep_litter(files, paths);
	if (files->litter.length && !files->queue.sending && !files->stopping)
		submit_sweep(files);
}

static void distrust_nodes(const struct change *change)
{
	if (change->subject)
		node_expire(change->subject);
	if (change->other)
		node_expire(change->other);
	for (size_t i = 0; i < COUNT_OF(change->directories) && change->directories[i]; i++)
		node_expire(change->directories[i]);
}

static void report(struct files *files, struct change *change, int result, const char *cause)
{
	AUTO_FREE char *sentence =
		result < 0 ? xasprintf("cannot %s %s: %s", change->verb, change->path, cause)
			   : NULL;
	struct waiter *waiter = change->waiter;

	if (change->draft)
		draft_change_ended(change->draft, change, result, sentence);
	if (waiter) {
		waiter->done = true;
		waiter->result = result < 0 ? fail(waiter->call, result, "%s", sentence) : 0;
		if (result == 0 && waiter->apply)
			waiter->apply(waiter->context);
	} else if (result < 0 && change->quiet) {
		log_debug("%s", sentence);
	} else if (result < 0 && !change->draft) {
		failures_add(files, NULL, result, sentence);
		if (!change->withheld)
			queue_withhold(files);
	}
}

static bool is_deferred(const struct change *change)
{
	return !change->waiter && !change->quiet && (!change->draft || change->draft->deferred);
}

void queue_withhold(struct files *files)
{
	bool withholding = false;

	LIST_EACH(change, &files->queue.waiting, struct change, link) {
		if (!is_deferred(change) || change->taken)
			continue;
		if (change->withheld)
			break;
		withholding |= change->destroys;
		change->withheld = withholding;
	}
}

/* Ends the first record. */
static void finish(struct files *files, int result, const char *cause)
{
	struct change *change = first_change(files);

	list_remove(&change->link);
	files->queue.length--;
	files->queue.done = change->number;
	if (change->affects_links)
		files->links_changed_at = monotonic_now();
	if (result < 0 || change->abandoned)
		distrust_nodes(change);
	if (result < 0) {
		add_piece_names(&change->litter, change->pieces);
		queue_keep_litter(files, &change->litter);
	}
	report(files, change, result, cause);
	change_free(change);
}

/* The step at the front of the queue has failed, but that need not be the last word. */
static void handle_failed_step(struct files *files, struct batch *batch)
{
	struct change *change = first_change(files);
	size_t members = batch->steps[batch->steps_done];

	if (batch->payload_missing) {
		bool unsafe = batch->may_have_begun && !change->repeatable && !change->is_put;
		if (unsafe || (!change->pieces && batch->upload_result < 0) ||
		    change->resends++ == MOST_RESENDS) {
			finish(files, unsafe ? -EIO : batch->upload_result ?: -EIO,
			       batch->upload_result ? batch->upload_call.why
						    : "the sandbox has lost an upload");
			return;
		}
		free(TAKE(change->pieces));
	} else if (members == 1) {
		finish(files, batch->step_result, batch->call.why);
		return;
	}

	for (; members; members--, change = LIST_AFTER(&files->queue.waiting, change, link)) {
		change->again |= batch->may_have_begun;
		change->alone |= !batch->payload_missing; /* To learn which of them it was. */
	}
}

static void hint_at_batching(struct files *files, const struct batch *batch)
{
	const struct change *change = first_change(files);

	if (batch->change_count == 1 && change->is_put &&
	    files->queue.hurry_until >= change->number &&
	    ++files->queue.lone_files == LONE_FILES_FOR_A_HINT)
		log_info("many small files are each waiting for a round trip: run the copy under "
			 "'e2bctl batch' to send them together");
}

static void settle(struct files *files, struct batch *batch, int result)
{
	bool all_well = result == 0 && batch->steps_done == batch->step_count;
	size_t index = 0;

	LIST_EACH(change, &files->queue.waiting, struct change, link) {
		if (index++ == batch->change_count)
			break;
		change->taken = false;
		all_well &= !change->abandoned;
	}
	if (result < 0) {
		queue_keep_litter(files, &batch->litter);
		for (size_t i = 0; i < batch->change_count; i++)
			finish(files, result, call_cause(&batch->call, result));
		return;
	}

	hint_at_batching(files, batch);
	for (size_t step = 0; step < batch->steps_done; step++)
		for (size_t i = 0; i < batch->steps[step]; i++)
			finish(files, 0, NULL);
	if (batch->steps_done < batch->step_count) {
		files->queue.caution = GREATEST_CAUTION;
		handle_failed_step(files, batch);
	} else if (files->queue.caution) {
		files->queue.caution--;
	}

	/* Without their new status, what the cache guessed for the files must be checked. */
	batch->look.changes_done = files->queue.done;
	if (!all_well ||
	    !merge_statuses(batch->statuses, batch->watched, batch->watch_count, &batch->look))
		for (size_t i = 0; i < batch->watch_count; i++)
			batch->watched[i]->checked = 0;
}

/* The number of the last record that should go now, or 0 after waiting a little. */
static uint64_t gather(struct files *files)
{
	struct queue *queue = &files->queue;
	const struct change *first = first_change(files);
	const struct change *last = LIST_BACK(&queue->waiting, struct change, link);
	double now = monotonic_now();

	if (queue->hurry_until >= last->number || files->stopping)
		return last->number;
	if (queue->hurry_until >= first->number || now - first->touched >= GATHERING)
		return last->number - (last->is_put && now - last->touched < AMENDING);
	cond_wait_for(&queue->hurried, &files->lock, first->touched + GATHERING - now);
	return 0;
}

static int send_batch(struct files *files, uint64_t last_number)
{
	struct batch batch;
	int r;

	batch_plan(&batch, files, last_number);
	{
		UNLOCKED(&files->lock);
		r = batch_run(&batch);
	}
	settle(files, &batch, r);
	batch_free(&batch);
	return r;
}

static bool link_is_out(const struct files *files)
{
	return link_stats(files->envd->link).state != LINK_UP;
}

static void send_all(void *context)
{
	struct files *files = context;
	int r = 0;

	LOCKED(&files->lock);
	for (const struct change *first; (first = first_change(files));) {
		uint64_t last_number;
		if (change_is_doomed(first))
			finish(files, -ECANCELED, "not tried, since an earlier change failed");
		else if ((last_number = gather(files)))
			r = send_batch(files, last_number);

		if (list_empty(&files->queue.waiting) && files->litter.length && r == 0)
			submit_sweep(files);
		files_wake(files);
	}
	files->queue.sending = false;
	files->queue.litter_awaits_link = files->litter.length && link_is_out(files);
	if (files->queue.litter_awaits_link)
		files_keep_ticking(files);
}

bool queue_tick(struct files *files)
{
	if (files->queue.litter_awaits_link && !link_is_out(files)) {
		files->queue.litter_awaits_link = false;
		submit_sweep(files);
	}
	return files->queue.litter_awaits_link;
}
