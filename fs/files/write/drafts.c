#include "drafts.h"

#define LONGEST_FILLING 0.25 /* Seconds, for bytes that go in place or whose memory is wanted. */

struct drafts *drafts_new(void)
{
	struct drafts *drafts = NEW(struct drafts);

	list_init(&drafts->all);
	return drafts;
}

void drafts_send_off(struct files *files,
		     bool (*is_finished)(const void *context, const struct draft *draft),
		     const void *context)
{
	LIST_EACH(draft, &files->drafts->all, struct draft, link)
		if (draft->state == DRAFT_EDITING ||
		    (draft->state == DRAFT_REPLACING && is_finished && is_finished(context, draft)))
			draft_close(draft, true);
}

bool drafts_are_publishing(const struct files *files, double before)
{
	LIST_EACH(draft, &files->drafts->all, struct draft, link)
		if (draft->state == DRAFT_PUBLISHING && draft->filling_since <= before)
			return true;
	return false;
}

int drafts_flush(struct call *call, struct files *files)
{
	double began = monotonic_now();
	int r = 0;

	drafts_send_off(files, NULL, NULL);
	while (r == 0 && drafts_are_publishing(files, began))
		r = files_wait(call, files);
	return r;
}

static bool is_busy(const struct draft *draft)
{
	return draft->state != DRAFT_FAILED &&
	       (draft->queued_bytes || draft->filling.length || draft->stage);
}

size_t drafts_cancel(struct node *within)
{
	size_t count = 0;

	LIST_EACH(each, &within->files->drafts->all, struct draft, link) {
		AUTO_DRAFT *draft = draft_ref(each);
		if (!is_busy(draft) || !node_is_within(draft->node, within))
			continue;
		AUTO_FREE char *path = node_path(draft->node);
		AUTO_FREE char *sentence = xasprintf("the upload of %s was cancelled", path);
		draft_fail(draft, -ECANCELED, sentence);
		count++;
	}
	return count;
}

size_t drafts_count_busy(const struct files *files)
{
	size_t count = 0;

	LIST_EACH(draft, &files->drafts->all, struct draft, link)
		count += is_busy(draft);
	return count;
}

static void update_progress(struct draft *draft)
{
	if (draft->stage)
		stage_collect_tally(draft->stage, &draft->sponsor.progress.tally);
	progress_tick(&draft->sponsor.progress);
}

void drafts_describe(struct files *files, const char *prefix, json_object *array)
{
	LIST_EACH(draft, &files->drafts->all, struct draft, link) {
		if (!is_busy(draft))
			continue;
		AUTO_FREE char *path = node_path(draft->node);
		update_progress(draft);
		progress_describe(&draft->sponsor.progress, prefix, path, "upload", -1, array);
	}
}

bool drafts_tick(struct files *files)
{
	bool tight = budget_is_tight(&files->upload_memory), busy = false;
	double now = monotonic_now();

	LIST_EACH(draft, &files->drafts->all, struct draft, link) {
		if (draft->filling.length && now - draft->filling_since >= LONGEST_FILLING &&
		    (tight || draft->state == DRAFT_EDITING))
			draft_seal(draft);
		update_progress(draft);
		busy |= draft->filling.length || draft->queued_bytes ||
			(draft->stage && !stage_is_idle(draft->stage));
	}
	return busy;
}
