#include "content.h"

#include "../cache/address.h"
#include "../cache/observe.h"
#include "../cache/version.h"

#define IDLE_SECONDS 3.0
#define BETWEEN_PROOFS 0.02

struct contents {
	struct list all;
};

/* One request, which goes on for as long as any of its ranges is wanted. */
struct fetch {
	struct call call;
	struct files *files;
	struct question question;
	double asked;
	size_t count, wanted;
	struct range *ranges[];
};

struct contents *contents_new(void)
{
	struct contents *contents = NEW(struct contents);

	list_init(&contents->all);
	return contents;
}

struct content *content_of(struct node *node)
{
	if (!node->content) {
		node->content = NEW(struct content);
		node->content->node = node_ref(node);
		list_init(&node->content->ranges);
		list_init(&node->content->readers);
		list_append(&node->files->contents->all, &node->content->link);
		progress_start(&node->content->progress);
	}
	node->content->references++;
	node->content->used = monotonic_now();
	return node->content;
}

void content_unref(struct content *content)
{
	if (--content->references)
		return;
	list_remove(&content->link);
	content->node->content = NULL;
	node_unref(content->node);
	free(content);
}

static void free_bytes(struct range *range)
{
	budget_give(&range->content->node->files->download_memory, range->charge);
	range->charge = 0;
	free(TAKE(range->bytes));
}

void range_unref(struct range *range)
{
	if (--range->references)
		return;
	free_bytes(range);
	content_unref(range->content);
	free(range->cause);
	free(range);
}

void range_drop(struct range *range)
{
	if (range->state == RANGE_DROPPED)
		return;
	if (range->state == RANGE_FETCHING && --range->fetch->wanted == 0)
		call_cancel(&range->fetch->call);
	range->state = RANGE_DROPPED;
	list_remove(&range->link);
	files_wake(range->content->node->files);
	range_unref(range);
}

void content_clear(struct content *content)
{
	content->references++;
	memset(content->runs, 0, sizeof(content->runs));
	content->trail = (struct trail){ 0 };
	LIST_EACH(range, &content->ranges, struct range, link) {
		/* A file that is open and never read holds on to its first. */
		if (range->state == RANGE_READY)
			free_bytes(range);
		range_drop(range);
	}
	content_unref(content);
}

struct range *range_from(struct content *content, off_t offset)
{
	LIST_EACH(range, &content->ranges, struct range, link) {
		/* One that is on its way may bring the very version that has been heard of. */
		if (range->state == RANGE_READY && range->edits != content->node->version.edits)
			range_drop(range);
		else if (range_end(range) > offset)
			return range;
	}
	return NULL;
}

struct range *range_new(struct content *content, struct extent extent, size_t charge)
{
	struct range *next = range_from(content, extent.offset);
	struct range *range = NEW(struct range);

	*range = (struct range){
		.content = content_of(content->node),
		.references = 1,
		.edits = content->node->version.edits,
		.extent = extent,
		.charge = charge,
	};
	list_append(next ? &next->link : &content->ranges, &range->link);
	files_keep_ticking(content->node->files);
	return range;
}

static struct premise premise_of(const struct node *node)
{
	return (struct premise){ node->version.edits, node->version.fingerprint.size > 0 };
}

static void add_item(struct buf *arguments, struct node *node, struct extent extent)
{
	bool unbound = node->pin && node->pin->unbound;
	AUTO_ADDRESS address = address_of(node);
	struct read_item item = {
		.file = address.ref,
		.binding = unbound ? BIND_NAME_OR_SAME : BIND_SAME,
		.extent = extent,
		.known = node->version.fingerprint,
	};

	item.file.id = node->status.id;
	wire_read_item(WIRE_WRITER(arguments), &item);
}

/* The next result, whose bytes must be among those `left`. */
static struct read_result next_result(struct wire *head, struct extent extent, size_t *left)
{
	struct read_result result = { 0 };

	wire_read_result(head, &result);

	const struct file_status *status = &result.sighting.status;
	size_t expected = MIN(extent.length, (size_t)MAX(status->size - extent.offset, 0));
	wire_require(head, result.length <= MIN(*left, extent.length));
	wire_require(head,
		     result.error || (status->traits & TRAIT_UNSIZED) || result.length == expected);
	if (!head->broken)
		*left -= result.length;
	return result;
}

static int explain(struct call *call, const struct node *node, int error)
{
	AUTO_FREE char *path = node_path(node);

	if (error == -ESTALE && !call->why[0])
		return fail(call, error, "%s was removed or rewritten in the sandbox", path);
	return fail(call, error, "cannot read %s: %s", path, call_cause(call, error));
}

/* Returns whether the bytes are of the node's present version. */
static bool take_result(struct node *node, const struct read_result *result, struct premise premise,
			uint64_t pin, double asked)
{
	if (node->pin && node->pin->number == pin)
		node->pin->unbound = false;
	if (result->error == ESTALE)
		observe_loss(node);
	return !result->error && observe_read(node, result, premise, asked);
}

static void fail_range(struct range *range, struct call *call, int error)
{
	range->state = RANGE_FAILED;
	range->error = explain(call, range->content->node, error);
	range->cause = xstrdup(call->why);
}

static void fill_range(struct fetch *fetch, struct range *range, const struct read_result *result,
		       struct answer *answer, size_t position)
{
	struct node *node = range->content->node;
	bool is_current = take_result(node, result, range->premise, range->pin, fetch->asked);

	if (range->state != RANGE_FETCHING)
		return;
	if (result->error) {
		fail_range(range, &(struct call){ 0 }, -result->error);
		return;
	}
	range->state = RANGE_READY;
	range->edits = node->version.edits;
	range->extent.length = result->length;
	if (fetch->count == 1)
		range->bytes = buf_take(&answer->body);
	else
		range->bytes = memcpy(xmalloc(result->length + 1), answer->body.data + position,
				      result->length);
	node->files->counts.files_downloaded += !range->content->counted && result->length;
	range->content->counted = true;
	if (!is_current || !result->length)
		range_drop(range);
}

static int check_answer(struct fetch *fetch, const struct answer *answer)
{
	struct wire head = wire_reader(answer->head.data, answer->head.length);
	size_t left = answer->body.length;

	for (size_t i = 0; i < fetch->count; i++)
		next_result(&head, fetch->ranges[i]->extent, &left);
	wire_require(&head, left == 0);
	return channel_check(&fetch->call, &head);
}

static void fill_ranges(struct fetch *fetch, struct answer *answer)
{
	struct wire head = wire_reader(answer->head.data, answer->head.length);
	size_t total = answer->body.length, left = total;

	buf_reserve(&answer->body, 0);
	for (size_t i = 0; i < fetch->count; i++) {
		size_t position = total - left;
		struct read_result result = next_result(&head, fetch->ranges[i]->extent, &left);
		fill_range(fetch, fetch->ranges[i], &result, answer, position);
	}
}

static void end_fetch_of(struct fetch *fetch, struct range *range, int result)
{
	struct content *content = range->content;
	struct pin *pin = content->node->pin;

	if (range->state == RANGE_FETCHING) {
		struct call call = { 0 };
		call_explain(&call, "%s", fetch->call.why);
		fail_range(range, &call, result);
	}
	if (pin && pin->number == range->pin)
		pin->unbound = false;
	content->fetching_ahead -= range->ahead;
	if (range->state == RANGE_READY && content->on_room)
		content->on_room(content);
	range_unref(range);
}

static void run_fetch(void *context)
{
	AUTO_FREE struct fetch *fetch = context;
	struct files *files = fetch->files;
	AUTO_ANSWER answer = { 0 };

	int r = channel_ask(&fetch->call, files->channel, &fetch->question, &answer);
	buf_free(&fetch->question.arguments);

	LOCKED(&files->lock);
	if (r == 0)
		r = check_answer(fetch, &answer);
	if (r == 0)
		fill_ranges(fetch, &answer);
	for (size_t i = 0; i < fetch->count; i++)
		end_fetch_of(fetch, fetch->ranges[i], r);
	files_wake(files);
}

void fetch_ranges(struct range **ranges, size_t count)
{
	struct content *first = ranges[0]->content;
	struct files *files = first->node->files;
	struct fetch *fetch = xcalloc(1, sizeof(*fetch) + count * sizeof(void *));

	*fetch = (struct fetch){
		.call.stop = &files->stopping,
		.files = files,
		.question = { .kind = REQUEST_READ,
			      .unhurried = ranges[0]->unhurried,
			      .tally = &first->progress.tally },
		.asked = monotonic_now(),
		.count = count,
		.wanted = count,
	};
	for (size_t i = 0; i < count; i++) {
		struct node *node = ranges[i]->content->node;
		fetch->ranges[i] = ranges[i];
		fetch->question.limit += ranges[i]->extent.length;
		ranges[i]->fetch = fetch;
		ranges[i]->pin = node->pin ? node->pin->number : 0;
		ranges[i]->premise = premise_of(node);
		ranges[i]->references++;
		ranges[i]->content->fetching_ahead += ranges[i]->ahead;
		add_item(&fetch->question.arguments, node, ranges[i]->extent);
	}
	workers_run(files->workers, run_fetch, fetch);
}

/* Takes the arguments, which are one item. */
static int read_one(struct call *call, struct files *files, struct buf arguments,
		    struct extent extent, struct answer *answer, struct read_result *out)
{
	struct question question = { REQUEST_READ, arguments, .limit = extent.length };

	int r = files_ask(call, files, &question, answer);
	buf_free(&question.arguments);
	if (r < 0)
		return r;

	struct wire head = wire_reader(answer->head.data, answer->head.length);
	size_t left = answer->body.length;
	*out = next_result(&head, extent, &left);
	wire_require(&head, left == 0);
	return channel_check(call, &head);
}

static void take_body(struct answer *answer, struct buf *out)
{
	buf_free(out);
	*out = answer->body;
	answer->body = (struct buf){ 0 };
}

int content_read(struct call *call, struct node *node, struct extent extent, struct buf *out)
{
	struct premise premise = premise_of(node);
	uint64_t pin = node->pin ? node->pin->number : 0;
	double asked = monotonic_now();
	struct read_result result;
	struct buf arguments = { 0 };
	AUTO_ANSWER answer = { 0 };

	add_item(&arguments, node, extent);
	int r = read_one(call, node->files, arguments, extent, &answer, &result);
	if (r == 0) {
		take_result(node, &result, premise, pin, asked);
		r = -result.error;
	}
	if (r < 0)
		return r == -EINTR ? r : explain(call, node, r);
	take_body(&answer, out);
	return 0;
}

int content_verify(struct call *call, struct node *node)
{
	AUTO_BUF nothing = { 0 };

	return content_read(call, node, (struct extent){ 0 }, &nothing);
}

int content_prove(struct call *call, struct node *node)
{
	for (;;) {
		bool is_last = !version_may_be_growing(node);
		int r = content_verify(call, node);
		if (r < 0 || is_last || !node->version.suspect)
			return r;

		UNLOCKED(&node->files->lock);
		r = call_sleep(call, BETWEEN_PROOFS);
		if (r < 0)
			return r;
	}
}

int read_file(struct call *call, struct files *files, const struct file_ref *file,
	      struct extent extent, struct buf *out)
{
	struct read_item item = { .file = *file, .extent = extent };
	struct read_result result;
	struct buf arguments = { 0 };
	AUTO_ANSWER answer = { 0 };

	wire_read_item(WIRE_WRITER(&arguments), &item);
	int r = read_one(call, files, arguments, extent, &answer, &result);
	if (r < 0)
		return r;
	take_body(&answer, out);
	return -result.error;
}

bool content_is_busy(const struct content *content)
{
	return content->reading ||
	       (!list_empty(&content->readers) && !list_empty(&content->ranges));
}

size_t contents_count_busy(const struct files *files)
{
	size_t count = 0;

	LIST_EACH(content, &files->contents->all, struct content, link)
		count += content_is_busy(content);
	return count;
}

void contents_describe(const struct files *files, const char *prefix, json_object *array)
{
	LIST_EACH(content, &files->contents->all, struct content, link) {
		if (!content_is_busy(content))
			continue;
		AUTO_FREE char *path = node_path(content->node);
		progress_describe(&content->progress, prefix, path, "download",
				  content->node->status.size, array);
	}
}

size_t contents_each(struct node *within, size_t (*visit)(struct content *content))
{
	size_t count = 0;

	LIST_EACH(content, &within->files->contents->all, struct content, link)
		if (node_is_within(content->node, within))
			count += visit(content);
	return count;
}

bool contents_tick(struct files *files, bool all)
{
	double now = monotonic_now();
	bool any = false;

	LIST_EACH(content, &files->contents->all, struct content, link) {
		progress_tick(&content->progress);
		if (all || (!content->reading && now - content->used > IDLE_SECONDS))
			content_clear(content);
		else
			any |= content->reading || !list_empty(&content->ranges);
	}
	return any;
}
