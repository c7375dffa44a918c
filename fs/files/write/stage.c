#include "stage.h"

#include "../queue/queue.h"
#include "delta.h"
#include "predecessor.h"

#define MOST_UPLOADS 6

struct part {
	struct list link;
	struct stage *stage;
	struct payload payload;
	bool started;
};

struct stage {
	struct files *files;
	struct node *directory; /* Held. */
	bool in_irreplaceable;
	struct stage_owner owner;
	uint64_t number;
	struct file_id id;
	uint64_t awaited_change;
	bool replaces;       /* Or so it seems. */
	struct delta *delta; /* May be NULL. */

	struct list parts;
	unsigned running, waiting;
	struct tally tally;
	bool named; /* The sandbox may have heard of it. */
	atomic_bool let_go;
};

static void start_parts(struct stage *stage);

struct stage *stage_new(struct node *node, struct stage_owner owner)
{
	static atomic_ullong count;
	struct node *predecessor = guess_predecessor(node);
	struct stage *stage = NEW(struct stage);

	stage->files = node->files;
	stage->directory = node_ref(node->parent);
	stage->in_irreplaceable = node->pin->in_irreplaceable;
	stage->owner = owner;
	stage->number = ++count;
	stage->awaited_change = address_awaits(node->parent);
	stage->replaces = predecessor;
	if (predecessor && node->files->options.deltas)
		stage->delta = delta_new(predecessor);
	list_init(&stage->parts);
	return stage;
}

static void free_if_done(struct stage *stage)
{
	if (!stage->let_go || stage->running)
		return;
	delta_free(stage->delta);
	node_unref(stage->directory);
	free(stage);
}

static void part_free(struct part *part)
{
	list_remove(&part->link);
	payload_free(&part->payload);
	free(part);
}

struct address stage_address(struct stage *stage)
{
	struct address address = address_of_name(stage->directory, "");

	address.ref.place.directory.irreplaceable = stage->in_irreplaceable;
	address.ref.stage = stage->number;
	address.ref.id = stage->id;
	stage->named = true;
	return address;
}

void stage_hand_over(struct stage *stage)
{
	stage->let_go = true;
	free_if_done(stage);
}

void stage_discard(struct stage *stage)
{
	if (!stage)
		return;

	LIST_EACH(part, &stage->parts, struct part, link)
		if (!part->started)
			part_free(part);
	if (stage->named) {
		AUTO_ADDRESS address = stage_address(stage);
		struct change change = { .kind = CHANGE_DROP_STAGE, .file = address.ref };
		queue_hurry(
			stage->files,
			queue_submit_chore(stage->files, record_new(&change, stage->directory)));
	}
	stage_hand_over(stage);
}

/* Each answer names the file that it wrote to, so a stage that was lost and made again shows. */
static int note_id(struct call *call, struct stage *stage, const struct file_id *id)
{
	if (stage->id.inode && !file_id_equal(&stage->id, id))
		return fail(call, -ESTALE, "its staging file was removed in the sandbox");
	stage->id = *id;
	return 0;
}

/* The extents are as they go on the wire. */
static int send_bytes(struct call *call, struct stage *stage, const struct buf *extents,
		      const struct buf *iovecs)
{
	struct question question = { .kind = REQUEST_STAGE, .piped = true, .tally = &stage->tally };
	AUTO_ADDRESS address = stage_address(stage);
	AUTO_ANSWER answer = { 0 };
	struct file_id id;

	wire_file_ref(WIRE_WRITER(&question.arguments), &address.ref);
	wire_bool(WIRE_WRITER(&question.arguments), &stage->replaces);
	buf_add(&question.arguments, extents->data, extents->length);
	question_set_body(&question, iovecs);
	int r = files_ask(call, stage->files, &question, &answer);
	buf_free(&question.arguments);
	if (r < 0)
		return r;

	struct wire wire = wire_reader(answer.head.data, answer.head.length);
	wire_file_id(&wire, &id);
	r = channel_check(call, &wire);
	if (r < 0)
		return r;
	return note_id(call, stage, &id);
}

static int send_whole(struct call *call, const struct part *part)
{
	AUTO_BUF extents = { 0 };
	AUTO_BUF iovecs = { 0 };

	payload_add_extents(&part->payload, &extents);
	payload_add_iovecs(&part->payload, &iovecs);
	return send_bytes(call, part->stage, &extents, &iovecs);
}

static int send_missing(struct call *call, const struct part *part, const struct buf *missing)
{
	struct extent *slices = (struct extent *)missing->data;
	size_t count = missing->length / sizeof(*slices);
	struct block *block = part->payload.first;
	int r = 0;

	for (size_t first = 0; first < count && r == 0; first += MOST_EXTENTS) {
		AUTO_BUF extents = { 0 };
		AUTO_BUF iovecs = { 0 };

		for (size_t i = first; i < MIN(count, first + MOST_EXTENTS); i++) {
			wire_extent(WIRE_WRITER(&extents), &slices[i]);
			payload_add_slice(&block, slices[i], &iovecs);
		}
		r = send_bytes(call, part->stage, &extents, &iovecs);
	}
	return r;
}

static int send_changes(struct call *call, const struct part *part)
{
	struct stage *stage = part->stage;
	AUTO_ADDRESS address = stage_address(stage);
	struct offer offer = { &address.ref, &part->payload };

	int r = delta_offer(call, stage->delta, &offer);
	AUTO_BUF missing = offer.missing;
	if (r == 0)
		r = note_id(call, stage, &offer.stage_id);
	if (r < 0 || stage->let_go)
		return r;
	stage->tally.bytes += offer.copied;
	return send_missing(call, part, &missing);
}

static int upload(struct call *call, const struct part *part)
{
	struct stage *stage = part->stage;

	int r = queue_await(call, stage->files, stage->awaited_change);
	if (r < 0 || stage->let_go)
		return r;
	if (delta_wants(stage->delta, &part->payload))
		return send_changes(call, part);
	return send_whole(call, part);
}

struct upload {
	struct call call;
	const struct stage *stage;
};

static bool is_unwanted(struct call *call)
{
	return CONTAINER_OF(call, struct upload, call)->stage->let_go;
}

static void run_part(void *context)
{
	struct part *part = context;
	struct stage *stage = part->stage;
	struct files *files = stage->files;
	struct upload task = { { .abandoned = is_unwanted, .stop = &files->stopping }, stage };

	LOCKED(&files->lock);
	int r = upload(&task.call, part);
	part_free(part);
	if (!stage->let_go)
		stage->owner.part_ended(stage->owner.context, r, call_cause(&task.call, r));
	stage->running--;
	if (!stage->let_go)
		start_parts(stage);
	free_if_done(stage);
	files_wake(files);
}

static bool overlaps_earlier(const struct part *part)
{
	const struct payload *own = &part->payload;

	LIST_EACH(other, &part->stage->parts, struct part, link) {
		if (other == part)
			break;
		if (other->payload.start < own->end && own->start < other->payload.end)
			return true;
	}
	return false;
}

static void start_parts(struct stage *stage)
{
	LIST_EACH(part, &stage->parts, struct part, link) {
		if (part->started)
			continue;
		if (stage->running == MOST_UPLOADS || overlaps_earlier(part))
			break;
		part->started = true;
		stage->waiting--;
		stage->running++;
		workers_run(stage->files->workers, run_part, part);
	}
}

size_t stage_part_size(const struct stage *stage)
{
	if (delta_is_paying(stage->delta))
		return LARGEST_REQUEST;
	return stage->files->channel->upload_pace.size;
}

void stage_send(struct stage *stage, struct payload payload)
{
	struct part *part = NEW(struct part);

	*part = (struct part){ .stage = stage, .payload = payload };
	list_append(&stage->parts, &part->link);
	stage->waiting++;
	start_parts(stage);
}

bool stage_is_idle(const struct stage *stage)
{
	return list_empty(&stage->parts);
}

bool stage_is_saturated(const struct stage *stage)
{
	return stage->waiting > 0;
}

void stage_collect_tally(struct stage *stage, struct tally *tally)
{
	tally->bytes += atomic_exchange(&stage->tally.bytes, 0);
	tally->retries += atomic_exchange(&stage->tally.retries, 0);
}

void stage_follow(struct stage *stage, uint64_t change)
{
	stage->awaited_change = change;
}
