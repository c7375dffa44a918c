/* Which records go into a batch, and the text and bytes that they become. */
#include "batch.h"

#include <archive.h>
#include <archive_entry.h>

#include "draft.h"
#include "hidden.h"

#define MOST_CHANGES (1U << GREATEST_CAUTION)
#define MOST_LITTER_A_BATCH (4 * KIB)
/* What the guest's functions leave of a script. */
#define SCRIPT_ROOM (88 * KIB)
#define TAR_OVERHEAD (2 * KIB)
#define LONGEST_MEMBER_NAME 150

static const char *base_name(const char *path)
{
	return strrchr(path, '/') + 1;
}

static size_t quoted_length(const char *text)
{
	size_t length = strlen(" $''");

	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		length += *at < ' ' || *at > '~' || strchr("!\"'\\`", *at) ? 4 : 1;
	return length;
}

/* Any tar leaves a name in ASCII as it is, whatever its ideas of character sets. */
static bool can_share_a_tar(const struct change *change)
{
	const char *name = base_name(change->path);

	return change->is_put && !change->alone && change->put.how != INSTALL_KEEP &&
	       !(change->put.attributes.fields & (SET_UID | SET_GID)) &&
	       strlen(name) <= LONGEST_MEMBER_NAME && http_is_header_safe(name);
}

static bool joins_last_step(const struct batch *batch, const struct change *change)
{
	if (batch->change_count == 0 || !can_share_a_tar(change))
		return false;

	const struct change *last = batch->changes[batch->change_count - 1];
	size_t directory_length = base_name(change->path) - change->path;
	if (!can_share_a_tar(last) || last->put.how != change->put.how ||
	    last->again != change->again ||
	    base_name(last->path) != last->path + directory_length ||
	    strncmp(last->path, change->path, directory_length) != 0)
		return false;

	for (size_t i = 1; i <= batch->steps[batch->step_count - 1]; i++)
		if (streq(base_name(batch->changes[batch->change_count - i]->path),
			  base_name(change->path)))
			return false;
	return true;
}

static void watch(struct batch *batch, struct node *node, const char *path)
{
	node->seen = true;
	batch->watched = xreallocarray(batch->watched, batch->watch_count + 1, sizeof(void *));
	batch->watched[batch->watch_count++] = node_ref(node);
	buf_putc(&batch->watch_line, ' ');
	buf_add_shell_word(&batch->watch_line, path);
}

/* Ancestors come along for next to nothing, and save a busy mount from stopping to check them. */
static void watch_with_ancestors(struct batch *batch, struct node *node, size_t room)
{
	uint64_t last = batch->changes[batch->change_count - 1]->number;

	for (; node && !node->seen; node = node->parent) {
		if (node->gone || node->unborn || node->changed > last ||
		    node_last_placed(node) > last || node_is_moving(node))
			continue;

		AUTO_FREE char *path = node_path(node);
		if (batch->watch_line.length + quoted_length(path) > room)
			return;
		watch(batch, node, path);
	}
}

static void unmark(struct node *node)
{
	for (; node; node = node->parent)
		node->seen = false;
}

static void choose_watched(struct batch *batch, size_t room)
{
	for (size_t i = 0; i < batch->change_count; i++) {
		unmark(batch->changes[i]->subject);
		unmark(batch->changes[i]->other);
		unmark(batch->changes[i]->directories[0]);
		unmark(batch->changes[i]->directories[1]);
	}
	for (size_t i = 0; i < batch->change_count; i++) {
		const struct change *change = batch->changes[i];
		if (change->new_path && change->subject->moving)
			watch(batch, change->subject, change->new_path);
		else
			watch_with_ancestors(batch, change->subject, room);
		watch_with_ancestors(batch, change->other, room);
		watch_with_ancestors(batch, change->directories[0], room);
		watch_with_ancestors(batch, change->directories[1], room);
	}
}

static void take_litter(struct batch *batch)
{
	struct buf *litter = &batch->files->litter;
	size_t length = 0;

	while (length < MIN(litter->length, MOST_LITTER_A_BATCH))
		length += strlen(litter->data + length) + 1;
	buf_add(&batch->litter, litter->data, length);
	buf_consume(litter, length);
}

/* An upper bound on what a record adds to the script, apart from its watched paths. */
static size_t step_cost(const struct change *change, bool joins)
{
	if (joins)
		return quoted_length(base_name(change->path));
	return 256 + change->step.length + 4 * change->litter.length +
	       (change->pieces ? 4 * strlen(change->pieces) : 0) +
	       (change->is_put ? quoted_length(change->path) : 0);
}

void batch_plan(struct batch *batch, struct files *files, uint64_t last_number)
{
	size_t most = MIN(files->queue.length, MAX(MOST_CHANGES >> files->queue.caution, 1));
	size_t step_bytes = 0, watch_bytes = 0, payload_bytes = 0;

	*batch = (struct batch){
		.files = files,
		.number = ++files->queue.batches,
		.changes = xcalloc(most, sizeof(void *)),
		.steps = xcalloc(most, sizeof(size_t)),
		.look = look_begin(files),
		.call.stop = &files->stopping,
		.upload_call.stop = &files->stopping,
	};
	LIST_EACH(change, &files->queue.waiting, struct change, link) {
		bool joins = joins_last_step(batch, change);
		size_t cost = step_cost(change, joins);
		watch_bytes += quoted_length(change->path) * (joins ? 1 : 2);
		if (!change->pieces && (change->is_put || change->payload.length))
			payload_bytes += change->payload.length + TAR_OVERHEAD;
		if (batch->change_count &&
		    (batch->change_count == most || change->number > last_number ||
		     change_is_doomed(change) || step_bytes + cost + watch_bytes > SCRIPT_ROOM ||
		     payload_bytes > MIN(4 * files->upload_pace.size, LARGEST_REQUEST)))
			break;

		step_bytes += cost;
		change->taken = true;
		batch->changes[batch->change_count++] = change;
		batch->step_count += !joins;
		batch->steps[batch->step_count - 1]++;
	}
	take_litter(batch);
	choose_watched(batch, SCRIPT_ROOM - MIN(step_bytes, SCRIPT_ROOM));
}

void batch_free(struct batch *batch)
{
	for (size_t i = 0; i < batch->watch_count; i++)
		node_unref(batch->watched[i]);
	free(batch->watched);
	free(batch->changes);
	free(batch->steps);
	free(batch->pieces);
	buf_free(&batch->litter);
	buf_free(&batch->watch_line);
	buf_free(&batch->step_lines);
	buf_free(&batch->reply);
	payload_free(&batch->payload);
}

static la_ssize_t add_to_payload(struct archive *tar, void *payload, const void *bytes,
				 size_t length)
{
	payload_add(payload, block_new(bytes, length, 0));
	return (la_ssize_t)length;
}

static void add_member(struct archive *tar, const char *name, const struct change *change)
{
	const struct attribute_change *attributes = &change->put.attributes;
	struct archive_entry *entry = must_have(archive_entry_new());

	archive_entry_copy_pathname(entry, name);
	archive_entry_set_mode(entry, S_IFREG | (attributes->mode & ALLPERMS));
	archive_entry_set_size(entry, (la_int64_t)change->payload.length);
	archive_entry_set_mtime(entry, attributes->mtime.tv_sec, attributes->mtime.tv_nsec);
	archive_write_header(tar, entry);
	for (const struct block *block = change->payload.first; block; block = block->next)
		archive_write_data(tar, block->bytes, block->length);
	archive_entry_free(entry);
}

/* One file is unpacked under the hidden name, and several into a directory of that name. */
static void add_tar(struct batch *batch, const char *stage, struct change **changes, size_t count)
{
	struct archive *tar = must_have(archive_write_new());

	archive_write_set_format_pax(tar);
	archive_write_set_bytes_per_block(tar, 0);
	archive_write_open(tar, &batch->payload, NULL, add_to_payload, NULL);
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *name =
			count == 1 ? xstrdup(stage)
				   : xasprintf("%s/%s", stage, base_name(changes[i]->path));
		add_member(tar, name, changes[i]);
	}
	archive_write_free(tar);
}

static void add_put(struct batch *batch, struct change **changes, size_t count)
{
	AUTO_FREE char *stage = hidden_name(batch->files);
	struct buf *line = &batch->step_lines;
	const char *path = changes[0]->path;

	add_tar(batch, stage, changes, count);
	if (count == 1) {
		/* The tar has set the mode and mtime, but a change of owner clears setuid. */
		struct installation rest = changes[0]->put;
		bool chowns = rest.attributes.fields & (SET_UID | SET_GID);
		rest.attributes.fields &= ~(SET_MTIME | (chowns ? 0 : SET_MODE));
		buf_printf(line, "put_file %s ", stage);
		buf_add_shell_word(line, path);
		add_installation_arguments(line, &rest);
		return;
	}

	AUTO_FREE char *directory = xstrndup(path, base_name(path) - path - 1);
	buf_printf(line, "put_files %s ", stage);
	buf_add_shell_word(line, directory);
	buf_puts(line, changes[0]->put.how == INSTALL_NEW ? " new" : " over");
	for (size_t i = 0; i < count; i++) {
		buf_putc(line, ' ');
		buf_add_shell_word(line, base_name(changes[i]->path));
	}
}

static void add_discards(struct buf *line, const struct buf *paths)
{
	for (size_t at = 0; at < paths->length; at += strlen(paths->data + at) + 1)
		script_call(line, "discard", paths->data + at, NULL);
}

static void add_step(struct batch *batch, struct change **changes, size_t count)
{
	const struct change *change = changes[0];
	struct buf *line = &batch->step_lines;
	AUTO_BUF spent = { 0 };

	buf_puts(line, change->again ? "step again " : "step ");
	if (change->pieces) {
		buf_printf(line, "with_payload '%s' 0 ", change->pieces);
		add_piece_names(&spent, change->pieces);
	} else if (change->is_put || change->payload.length) {
		buf_printf(line, "with_payload \"$carried\" %zu ", batch->payload.length);
	}

	if (change->is_put) {
		add_put(batch, changes, count);
	} else {
		buf_puts(line, change->step.data);
		for (const struct block *block = change->payload.first; block && !change->pieces;
		     block = block->next)
			add_to_payload(NULL, &batch->payload, block->bytes, block->length);
	}
	buf_putc(line, '\n');
	add_discards(line, &spent);
	add_discards(line, &change->litter);
}

void batch_compose(struct batch *batch)
{
	struct change **changes = batch->changes;

	add_discards(&batch->step_lines, &batch->litter);
	for (size_t i = 0; i < batch->step_count; changes += batch->steps[i++])
		add_step(batch, changes, batch->steps[i]);
}
