#include "observe.h"

#include <math.h>

#include "freshness.h"
#include "inode_numbers.h"
#include "lease.h"
#include "version.h"

/* Stamps count only between questions that were under way together, so that a clock which jumps
 * does no lasting harm. */
static bool is_overtaken(uint64_t stamp, double asked, uint64_t known_stamp, struct vouch known)
{
	return stamp < known_stamp && asked < known.heard;
}

static bool name_is_news(const struct node *node, uint64_t stamp, double asked)
{
	return !name_is_ahead(node) &&
	       !is_overtaken(stamp, asked, node->seen.name_stamp, node->name_vouch);
}

static bool status_is_news(const struct node *node, uint64_t stamp, double asked)
{
	return !is_overtaken(stamp, asked, node->seen.stamp, node->status_vouch);
}

bool names_are_news(const struct node *directory, uint64_t stamp, double asked)
{
	return !is_overtaken(stamp, asked, directory->directory->listed_stamp,
			     directory->directory->listed);
}

static bool looks_the_same(const struct node *node, const struct file_status *seen)
{
	const struct file_status *shown = &node->status;

	return (shown->size == seen->size || node->directory) &&
	       same_time(shown->mtime, seen->mtime) && shown->mode == seen->mode &&
	       shown->uid == seen->uid && shown->gid == seen->gid && shown->links == seen->links;
}

static void remember(struct node *node, const struct sighting *sighting, double asked)
{
	const struct file_status *seen = &sighting->status;

	node->seen.stamp = sighting->stamp;
	node->seen.digest = entry_digest(node->name, seen);
	node->seen.size = seen->size;
	node->seen.mtime = seen->mtime;
	node->seen.ctime = seen->ctime;
	vouch_for(&node->status_vouch, asked);
	node->status_vouch.heard = monotonic_now();
}

/* With `keep`, what was guessed and cannot be set in the sandbox stays, since tar and git take any
 * difference for a change. */
static void show(struct node *node, const struct sighting *sighting, bool keep)
{
	struct file_status status = sighting->status;

	/* It may have been seen just before its removal arrived. */
	if (node->state == NODE_REMOVED)
		status.links = MIN(status.links, node->status.links);
	if (keep) {
		status.ctime = node->status.ctime;
		if (node->directory)
			status.size = node->status.size;
	}
	if (!looks_the_same(node, &status) || !same_time(status.ctime, node->status.ctime) ||
	    status.blocks < node->status.blocks)
		revoke_status(node);
	if (!keep)
		node_forget_xattrs(node);
	status.id = node->status.id;
	node->status = status;
	node->seen.guess_shown = node->seen.meddled = false;
	if (S_ISLNK(status.mode) && !(node->target && streq(node->target, sighting->target))) {
		free(node->target);
		node->target = xstrdup(sighting->target);
	}
}

/* Its writer may have noted the number, as git does, so that stays. */
static void adopt(struct node *node, const struct file_status *seen)
{
	struct inode_numbers *numbers = node->files->inode_numbers;
	struct file_id replaced = seen->id;

	replaced.inode = node->seen.replaced_inode;
	if (replaced.inode && replaced.inode != seen->id.inode)
		inode_numbers_retire(numbers, &replaced);
	node->seen.replaced_inode = 0;
	node_identify(node, seen->id);
	if (node->number)
		inode_numbers_assign(numbers, seen, node->number,
				     looks_the_same(node, seen) ? node->status.ctime : seen->ctime);
}

static void rebind(struct node *node, const struct file_status *seen)
{
	bool appended = node->version.appended_here && status_is_ahead(node);
	off_t on_the_way = MAX(node->status.size - node->seen.size, 0);

	node_identify(node, seen->id);
	node->number = 0;
	node->seen.ctime = (struct timespec){ 0 };
	if (node->directory)
		node->directory->listed = (struct vouch){ 0 };
	else
		version_break(node);
	if (appended)
		node->status.size = seen->size + MIN(on_the_way, INT64_MAX - seen->size);
	node->version.appended_here = appended;
	node->seen.size = 0;
	revoke_status(node);
}

/* False if the sighting cannot be of this node. */
static bool bind(struct node *node, const struct file_status *seen)
{
	if ((node->status.mode ^ seen->mode) & S_IFMT) {
		observe_loss(node);
		return false;
	}
	if (!node_is_identified(node))
		adopt(node, seen);
	else if (file_id_equal(&node->status.id, &seen->id))
		return true;
	else if (node->directory && !node_has_name(node) &&
		 file_id_is_another(&node->status.id, &seen->id))
		return false;
	else
		rebind(node, seen);
	heed_stray_news(node);
	return true;
}

/* A steady appender is always ahead, yet must see what others have appended. */
static void follow_appends(struct node *node, const struct sighting *sighting)
{
	const struct file_status *seen = &sighting->status;

	if (node->version.appended_here && !node->shortening && seen->size > node->status.size) {
		node->status.size = seen->size;
		node->seen.followed_stamp = sighting->stamp;
		revoke_status(node);
	}
}

static void take_status(struct node *node, const struct sighting *sighting, double asked,
			enum proof proof)
{
	const struct file_status *seen = &sighting->status;
	bool untouched = same_time(seen->ctime, node->seen.ctime) && looks_the_same(node, seen);

	if (S_ISREG(seen->mode))
		version_judge(node, seen, proof);
	show(node, sighting, untouched);
	remember(node, sighting, asked);
	node->seen.doubted_at = 0;
}

static bool observe_with_proof(struct node *node, const struct sighting *sighting, double asked,
			       enum proof proof)
{
	if (!status_is_news(node, sighting->stamp, asked))
		return false;
	if (status_is_ahead(node)) {
		if (file_id_equal(&node->status.id, &sighting->status.id))
			follow_appends(node, sighting);
		return false;
	}
	if (!bind(node, &sighting->status))
		return false;
	take_status(node, sighting, asked, proof);
	return true;
}

void observe_file(struct node *node, const struct sighting *sighting, double asked)
{
	observe_with_proof(node, sighting, asked, PROOF_NONE);
}

/* Without one, the next growth would be taken for a rewrite. */
static void keep_old_fingerprint(struct node *node, const struct read_result *result)
{
	const struct file_status *seen = &result->sighting.status;

	if (node->version.fingerprint.size || status_is_ahead(node) ||
	    !file_id_equal(&node->status.id, &seen->id))
		return;
	node->version.fingerprint = result->fingerprint;
	if (seen->size != node->seen.size || !same_time(seen->ctime, node->seen.ctime))
		version_doubt(node);
}

static enum proof proof_of(const struct node *node, const struct read_result *result,
			   struct premise premise)
{
	/* An empty fingerprint holds for any file, and says nothing of one that has come since. */
	if (premise.edits != node->version.edits ||
	    (!premise.has_fingerprint && node->version.fingerprint.size))
		return PROOF_NONE;
	return result->known_holds ? PROOF_HOLDS : PROOF_BROKEN;
}

/* For a result whose status is not taken, as it is old or our own changes are under way. */
static bool is_of_present_version(struct node *node, const struct read_result *result,
				  enum proof proof)
{
	const struct file_status *seen = &result->sighting.status;

	/* What passed for edits meanwhile may have been growth, with nothing to prove it. */
	if (proof == PROOF_HOLDS || (proof == PROOF_NONE && !node->version.written_here))
		keep_old_fingerprint(node, result);
	if (proof != PROOF_HOLDS || !file_id_equal(&node->status.id, &seen->id))
		return false;
	return node->version.fingerprint.size ||
	       (seen->size == node->seen.size && same_time(seen->mtime, node->seen.mtime));
}

bool observe_read(struct node *node, const struct read_result *result, struct premise premise,
		  double asked)
{
	const struct file_status *seen = &result->sighting.status;
	enum proof proof = proof_of(node, result, premise);

	if (!observe_with_proof(node, &result->sighting, asked, proof))
		return is_of_present_version(node, result, proof);
	if (!node->version.doubtful)
		node->version.fingerprint = result->fingerprint;
	if (seen->links == 0 && node_has_name(node))
		observe_loss(node);
	return true;
}

static void displace(struct node *node)
{
	revoke_name(node);
	doubt_node(node);
	node_unlink(node, NODE_LOST);
}

void observe_loss(struct node *node)
{
	if (!node->parent || !node_has_name(node) || node->placing || node->state == NODE_UNBORN)
		return;

	/* Something else may have the name. */
	AUTO_NODE *directory = node_ref(node->parent);
	AUTO_FREE char *name = xstrdup(node->name);
	displace(node);

	struct node *unknown = node_add_absent(directory, name);
	distrust(unknown);
	doubt_node(directory);
}

static bool is_that_file(const struct node *node, const struct file_status *seen)
{
	if ((node->status.mode ^ seen->mode) & S_IFMT)
		return false;
	return !node_is_identified(node) || file_id_equal(&node->status.id, &seen->id);
}

/* A directory that has moved stays one node, with all that is known and open below it. */
static struct node *find_moved(struct node *directory, const struct sighting *sighting,
			       uint64_t stamp, double asked)
{
	if (!S_ISDIR(sighting->status.mode))
		return NULL;

	struct node *moved = find_directory(directory->files, &sighting->status.id);
	if (!moved || moved->state == NODE_REMOVED || node_is_within(directory, moved) ||
	    !name_is_news(moved, stamp, asked))
		return NULL;
	return moved;
}

static struct node *replace_child(struct node *directory, const char *name,
				  const struct sighting *sighting, uint64_t stamp, double asked)
{
	struct node *child = node_child(directory, name);
	AUTO_NODE *moved =
		node_ref(sighting ? find_moved(directory, sighting, stamp, asked) : NULL);

	if (child)
		displace(child);
	if (!sighting)
		return node_add_absent(directory, name);
	if (!moved)
		return node_add(directory, name, NODE_PRESENT, sighting->status.mode & S_IFMT);
	if (node_has_name(moved))
		observe_loss(moved);
	node_move(moved, directory, name);
	return moved;
}

void observe_name(struct node *directory, const char *name, const struct sighting *sighting,
		  uint64_t stamp, double asked)
{
	struct node *child = node_child(directory, name);

	if (child && !name_is_news(child, stamp, asked)) {
		/* The listing is about to vouch for it. */
		if (child->pin && child->pin->unbound && !status_is_ahead(child) && sighting)
			observe_file(child, sighting, asked);
		return;
	}
	if (!child ||
	    (sighting ? !is_that_file(child, &sighting->status) : child->state != NODE_ABSENT)) {
		child = replace_child(directory, name, sighting, stamp, asked);
		heed_stray_news(child);
	}
	observe_placement(child, stamp, asked);
	if (sighting)
		observe_file(child, sighting, asked);
}

void observe_listing(struct node *directory, uint64_t stamp, double asked, bool unchanged)
{
	if (!unchanged)
		LIST_EACH(child, &directory->directory->children, struct node, sibling)
			if (child->seen.name_stamp != stamp && name_is_news(child, stamp, asked))
				displace(child);
	directory->directory->listed_stamp = stamp;
	vouch_for(&directory->directory->listed, asked);
}

uint64_t listing_digest(const struct node *directory)
{
	uint64_t digest = 0;

	LIST_EACH(child, &directory->directory->children, struct node, sibling)
		digest += child->seen.digest;
	return digest;
}

void observe_placement(struct node *node, uint64_t stamp, double asked)
{
	node->seen.name_stamp = stamp;
	vouch_for(&node->name_vouch, asked);
	node->name_vouch.heard = monotonic_now();
	if (node->state == NODE_ABSENT)
		node->seen.digest = 0;
}

/* No news tells of our own change, which may have gone to a file that another node stands for. */
static void expire_aliases(const struct node *node, const struct file_id *id)
{
	for (struct node *alias = NULL; (alias = node_with_id(node->files, id, alias));) {
		if (alias == node)
			continue;
		alias->version.pages_valid = false;
		node_expire_with_children(alias);
	}
	if (node->directory && node->state == NODE_LOST)
		note_stray_news(node->files, id);
}

void distrust(struct node *node)
{
	node->seen.digest = UNKNOWN_DIGEST;
	node->seen.meddled = true;
	node->version.pages_valid = false;
	node_forget_xattrs(node);
	node_expire(node);
	if (node_is_identified(node))
		expire_aliases(node, &node->status.id);
}

static void take_own_status(struct node *node, const struct sighting *sighting, double asked)
{
	const struct file_status *seen = &sighting->status;
	bool as_expected = looks_the_same(node, seen) && !node->seen.meddled;
	bool untouched = same_time(seen->ctime, node->seen.ctime); /* As by a pin. */

	if (status_is_ahead(node)) {
		follow_appends(node, sighting);
	} else if (sighting->stamp < node->seen.followed_stamp && seen->size < node->status.size) {
		/* It has been seen since, with this append and more. */
		doubt_sighting(node);
	} else {
		if (seen->size < node->status.size && S_ISREG(seen->mode))
			version_break(node);
		else if (seen->size != node->status.size)
			node->version.pages_valid = false;
		show(node, sighting, as_expected && (node->seen.guess_shown || untouched));
	}
	remember(node, sighting, asked);
	/* The lease was given on trust, and news has come since. */
	if (!status_is_fresh(node, INFINITY))
		revoke_status(node);
}

void observe_own_directory(struct node *directory, const struct sighting *sighting, double asked)
{
	if (!sighting->stamp)
		node_expire(directory);
	else if (bind(directory, &sighting->status))
		take_own_status(directory, sighting, asked);
	expire_aliases(directory, sighting->stamp ? &sighting->status.id : &directory->status.id);
}

static bool leaves_content(enum change_kind kind)
{
	return kind == CHANGE_PIN || kind == CHANGE_RENAME || kind == CHANGE_LINK ||
	       kind == CHANGE_SYNC;
}

/* Whether somebody else has changed it since the last sighting, even while our change ran. */
static bool was_meddled_with(const struct node *node, enum change_kind kind,
			     const struct outcome *outcome)
{
	const struct file_status *seen = &outcome->subject.status;

	if (!outcome->ctime_before.tv_sec)
		return false;
	return !same_time(outcome->ctime_before, node->seen.ctime) ||
	       (leaves_content(kind) &&
		(seen->size != node->seen.size || !same_time(seen->mtime, node->seen.mtime)));
}

static void note_meddling(struct node *node, enum change_kind kind, const struct file_status *seen)
{
	node->seen.meddled = true;
	node->version.pages_valid = false;
	if (!S_ISREG(seen->mode))
		return;
	if (leaves_content(kind))
		version_judge(node, seen, PROOF_NONE);
	else if (node->version.fingerprint.size || node->version.written_here)
		version_doubt(node);
	else
		version_break(node);
}

void observe_subject(struct node *node, enum change_kind kind, const struct outcome *outcome,
		     double asked)
{
	const struct sighting *sighting = &outcome->subject;
	bool was_identified = node_is_identified(node);

	if (!sighting->stamp) {
		distrust(node);
		return;
	}
	if (kind != CHANGE_PIN && !node_has_other_names(node))
		expire_aliases(node, &sighting->status.id);
	/* A later publication will give it yet another ID. */
	if (node->publishing)
		return;
	if (kind == CHANGE_RENAME && !is_that_file(node, &sighting->status)) {
		observe_loss(node);
		return;
	}
	if (!bind(node, &sighting->status))
		return;

	/* A directory is not reported on after each change of ours. */
	if (was_identified && !node->directory && was_meddled_with(node, kind, outcome))
		note_meddling(node, kind, &sighting->status);
	if (outcome->fingerprint.size > node->version.fingerprint.size && !node->version.doubtful &&
	    !status_is_ahead(node))
		node->version.fingerprint = outcome->fingerprint;
	if (kind == CHANGE_MAKE && node->directory)
		vouch_for(&node->directory->listed, asked);
	take_own_status(node, sighting, asked);
}

void expect_new_identity(struct node *node)
{
	struct file_id unknown = { node->status.id.mount, node->status.id.device };

	node_number(node);
	if (node_is_identified(node))
		node->seen.replaced_inode = node->status.id.inode;
	node_identify(node, unknown);
}
