#include "parts.h"

#include "attributes.h"
#include "hidden.h"

#define MOST_UPLOADS 6
#define LARGEST_PUT MIB

struct part {
	struct list link, unsent_link;
	struct draft *draft; /* Held. */
	enum part_kind kind;
	struct node *stage; /* Held. NULL to work in place. */
	struct payload payload;
	char *pieces;
	bool ready, uploading;

	/* For a publication. */
	struct installation installation;
	off_t size;
};

static void part_free(struct part *part)
{
	struct draft *draft = part->draft;

	draft->submitted++;
	draft->outstanding -= part->payload.length;
	draft->unsent -= !list_empty(&part->unsent_link);
	list_remove(&part->link);
	list_remove(&part->unsent_link);
	payload_free(&part->payload);
	node_unref(part->stage);
	free(part->pieces);
	free(part);
	draft_unref(draft);
}

static void drop(struct part *part)
{
	AUTO_BUF litter = { 0 };

	add_piece_names(&litter, part->pieces);
	queue_add_litter(part->draft->node->files, &litter);
	if (part->kind == PART_PUBLISH && part->stage)
		hidden_discard(part->stage);
	part_free(part);
}

static void add_extents(struct buf *step, const struct payload *payload)
{
	for (const struct block *block = payload->first; block;) {
		off_t start = block->offset, end = start;
		for (; block && block->offset == end; block = block->next)
			end += (off_t)block->length;
		buf_printf(step, " %jd %jd", (intmax_t)start, (intmax_t)(end - start));
	}
}

static struct change *write_change(struct part *part)
{
	struct draft *draft = part->draft;
	bool appends = part->kind == PART_APPEND;
	struct change *change = draft_change(draft, part->stage ?: draft->node, "write",
					     appends ? "append" : "splice");

	if (appends)
		buf_printf(&change->step, " %zu", part->payload.length);
	else
		add_extents(&change->step, &part->payload);
	change->repeatable = !appends;
	return change;
}

static struct change *publication_change(struct part *part)
{
	struct node *node = part->draft->node;
	struct change *change = change_of("write", node);

	change->directories[0] = node_ref(node->parent);
	change->places = change->repeatable = true;
	change->is_put = !part->stage;
	change->put = part->installation;
	if (part->stage) {
		AUTO_FREE char *stage = node_path(part->stage);
		draft_make_stage(part->draft, part->stage);
		buf_printf(&change->step, "publish %jd ", (intmax_t)part->size);
		buf_add_shell_word(&change->step, stage);
		buf_putc(&change->step, ' ');
		buf_add_shell_word(&change->step, change->path);
		add_installation_arguments(&change->step, &part->installation);
		add_hidden_litter(&change->litter, part->stage);
		node_detach(part->stage);
	}
	node->replaced_inode = node->status.inode ?: node->replaced_inode;
	node->status.inode = 0;
	node->unborn = false;
	return change;
}

/* In place, so that a process in the sandbox that has its log open goes on writing to it. */
static struct change *emptying_change(struct part *part)
{
	struct node *node = part->draft->node;
	struct change *change = draft_change(part->draft, node, "empty", "empty");

	add_attribute_arguments(
		&change->step,
		&(struct attribute_change){ .fields = SET_MTIME,
					    .mtime = part->installation.attributes.mtime });
	change->repeatable = true;
	return change;
}

/* A shell's `>` creates an empty file, and only then writes. */
static bool amend_empty_put(struct part *part)
{
	struct change *put = queue_amendable_put(part->draft->node);

	if (!put || put->payload.length || put->draft != part->draft || part->stage)
		return false;
	put->payload = payload_take(&part->payload);
	put->put.attributes.mtime = part->installation.attributes.mtime;
	return true;
}

static void submit(struct part *part)
{
	struct draft *draft = part->draft;
	struct files *files = draft->node->files;
	struct change *change;

	if (part->kind != PART_PUBLISH)
		change = write_change(part);
	else if (amend_empty_put(part))
		change = NULL;
	else if (part->size == 0 && !part->stage && part->installation.how == INSTALL_KEEP)
		change = emptying_change(part);
	else
		change = publication_change(part);

	if (change) {
		change->payload = payload_take(&part->payload);
		change->pieces = TAKE(part->pieces);
		change->draft = draft_ref(draft);
		draft->last_change = queue_submit(files, change);
		if (change->pieces)
			queue_hurry(files, change->number); /* Its memory is wanted for the next. */
	}
	part_free(part);
}

void parts_submit(struct draft *draft)
{
	AUTO_DRAFT *held = draft_ref(draft);

	if (!draft->failed && draft->node->gone && !list_empty(&draft->parts))
		draft_fail_writing(draft, -ESTALE, "it was removed or replaced in the sandbox");

	LIST_EACH(part, &draft->parts, struct part, link) {
		bool unwanted = draft->failed ||
				(part->stage && part->stage->gone && part->kind != PART_PUBLISH);
		if (unwanted && !part->uploading)
			drop(part);
		else if (!unwanted && part->ready && !node_is_moving(draft->node) &&
			 !node_is_moving(part->stage))
			submit(part);
		else if (!draft->failed)
			break;
	}
	files_wake(held->node->files);
}

void parts_resume(struct files *files)
{
	LIST_EACH(draft, &files->drafts, struct draft, link)
		if (!list_empty(&draft->parts))
			parts_submit(draft);
	files_wake(files);
}

struct upload {
	struct call call;
	struct draft *draft;
};

static bool should_stop(struct call *call)
{
	return CONTAINER_OF(call, struct upload, call)->draft->failed;
}

static void upload_part(struct files *files, struct part *part)
{
	AUTO_DRAFT *draft = draft_ref(part->draft);
	struct upload upload = { { .abandoned = should_stop, .stop = &files->stopping }, draft };
	struct retry retry = retry_begin(&upload.call, files->envd->link);
	int r;

	list_remove(&part->unsent_link);
	draft->unsent--;
	part->uploading = true;
	files_wake(files);
	{
		UNLOCKED(&files->lock);
		r = payload_upload(&retry, files, &part->payload, &draft->progress, &part->pieces);
	}
	part->uploading = false;
	part->ready = r == 0;
	if (r < 0)
		draft_fail_writing(draft, r, call_cause(&upload.call, r));
	parts_submit(draft);
}

static void upload_parts(void *context)
{
	struct files *files = context;

	LOCKED(&files->lock);
	for (struct part *part;
	     (part = LIST_FRONT(&files->unsent_parts, struct part, unsent_link));)
		upload_part(files, part);
	files->uploading--;
}

void draft_open_stage(struct draft *draft)
{
	struct node *node = draft->node;
	struct files *files = node->files;

	if (!draft->replacing || draft->stage)
		return;

	/* A stage in the spool needs no place in the tree, but has to be copied into the file. */
	AUTO_FREE char *name = hidden_name(files);
	struct node *directory = node->parent;
	if (directory && node_permits(directory, W_OK | X_OK)) {
		draft->stage = node_ref(node_add(directory, name, S_IFREG));
	} else {
		AUTO_FREE char *path = xasprintf("%s/%s", files->parts_directory, name);
		draft->stage = node_new_loose(files, path, S_IFREG);
	}
	draft->stage->hidden = draft->stage->unborn = true;
}

static struct part *add_part(struct draft *draft, enum part_kind kind)
{
	struct part *part = NEW(struct part);

	*part = (struct part){
		.draft = draft_ref(draft),
		.kind = kind,
		.stage = node_ref(draft->stage),
		.payload = payload_take(&draft->filling),
		.ready = true,
	};
	list_init(&part->unsent_link);
	list_append(&draft->parts, &part->link);
	draft->sealed++;
	draft->outstanding += part->payload.length;
	return part;
}

void part_seal(struct draft *draft, size_t carried_size)
{
	struct files *files = draft->node->files;

	if (!draft->filling.length)
		return;

	draft_open_stage(draft);
	struct part *part = add_part(draft, draft->filling_kind);
	if (part->payload.length > MIN(carried_size, files->upload_pace.size)) {
		part->ready = false;
		draft->unsent++;
		list_append(&files->unsent_parts, &part->unsent_link);
		if (files->uploading < MOST_UPLOADS) {
			files->uploading++;
			workers_run(files->workers, upload_parts, files);
		}
	}
	parts_submit(draft);
}

static bool fits_one_record(const struct draft *draft)
{
	const struct payload *filling = &draft->filling;

	return !draft->stage && filling->length <= LARGEST_PUT && filling->extents <= 1 &&
	       (off_t)filling->length == draft->node->status.size &&
	       (!filling->first || filling->first->offset == 0);
}

void part_seal_publication(struct draft *draft)
{
	struct node *node = draft->node;

	if (!fits_one_record(draft))
		part_seal(draft, LARGEST_PUT);
	if (draft->failed)
		return;

	struct part *part = add_part(draft, PART_PUBLISH);
	part->size = node->status.size;
	part->installation = draft->installation;
	part->installation.attributes.fields |= SET_MODE | SET_MTIME;
	part->installation.attributes.mode = node->status.mode;
	part->installation.attributes.mtime = node->status.mtime;

	node_unref(TAKE(draft->stage));
	draft->just_created = part->size == 0 && draft->installation.how == INSTALL_NEW;
	draft->replacing = false;
	node->files->stats.files_uploaded += !draft->just_created || draft->written;
	parts_submit(draft);
}
