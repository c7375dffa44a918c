#include "version.h"

#include "lease.h"

/* A write sets the time before it sets the size. So for this many seconds after a file has grown, a
 * new time alone may be the start of the next append. */
#define STILL_GROWING 0.5

void version_doubt(struct node *node)
{
	struct version *version = &node->version;

	version->doubtful = version->fingerprint.size > 0;
	version->pages_valid = version->written_here = false;
}

static void note_rewrite(struct node *node)
{
	struct version *version = &node->version;

	if (node->told.rewrites == version->rewrites) {
		version->rewritten_at = monotonic_now();
		version->old_size = node->told.size;
	}
	node->told.old_pages_at = node->told.paged_at;
	version->edits++;
	version->rewrites++;
	version->readers_behind = version->readers;
	version->appended_here = version->suspect = false;
	version_doubt(node);
	revoke_status(node);
}

void version_break(struct node *node)
{
	node->version.breaks++;
	node->version.fingerprint = (struct fingerprint){ 0 };
	note_rewrite(node);
}

bool version_may_be_growing(const struct node *node)
{
	return monotonic_now() - node->version.grew_at <= STILL_GROWING;
}

void version_judge(struct node *node, const struct file_status *seen, enum proof proof)
{
	struct version *version = &node->version;
	bool grown = seen->size > node->seen.size;
	bool redated = !same_time(seen->mtime, node->seen.mtime);
	bool unprovable = node->seen.size && !version->fingerprint.size && !version->appended_here;

	if (seen->traits & TRAIT_UNSIZED)
		return;
	version->suspect = (redated || version->suspect) && !grown && seen->size;
	if (proof == PROOF_BROKEN || seen->size < node->seen.size || (grown && unprovable))
		version_break(node);
	else if (version->suspect && !version_may_be_growing(node))
		note_rewrite(node);
	else if (grown || redated || !same_time(seen->ctime, node->seen.ctime))
		version_doubt(node);

	if (grown && node->seen.size && version->fingerprint.size)
		version->grew_at = monotonic_now();
	if (proof == PROOF_HOLDS && !version->suspect)
		version->doubtful = false;
}
