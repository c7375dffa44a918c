/* Changes to a file's mode, owner, size and times. */
#include "../cache/expect.h"
#include "../cache/lease.h"
#include "../queue/pins.h"
#include "../read/steps.h"
#include "edit.h"
#include "status.h"

#define TIMES (SET_ATIME | SET_MTIME)

static int truncate_by_name(struct call *call, struct node *node, off_t size)
{
	int r = node_check_rights(node, W_OK);

	if (r < 0)
		return r;
	pin_hold(node, false);
	AUTO_DRAFT *draft = draft_of(node);
	pin_release(node);
	return draft_resize(call, draft, size, false);
}

static int resize(struct call *call, struct node *node, struct open_file *file, off_t size)
{
	if (!S_ISREG(node->status.mode))
		return node->directory ? -EISDIR : -EINVAL;
	if (!file || !file->draft)
		return truncate_by_name(call, node, size);
	file_note_author(file);
	return draft_resize(call, file->draft, size, !file->appends);
}

/* What chown(2), chmod(2) and utimensat(2) would say, for a change that nobody will wait for. */
static int check_rights(const struct node *node, const struct attribute_change *change)
{
	const struct guest_user *user = node->files->user;
	bool is_touch = change->fields == TIMES && change->mtime.tv_nsec == UTIME_NOW;
	bool gives_away = (change->fields & SET_UID) && change->uid != node->status.uid;
	bool regroups = (change->fields & SET_GID) && change->gid != node->status.gid;

	if (node->status.traits & TRAIT_READ_ONLY)
		return -EROFS;
	if (user->uid == 0 || (is_touch && node_check_rights(node, W_OK) == 0))
		return 0;
	if (node->status.uid != user->uid || gives_away ||
	    (regroups && !guest_user_in_group(user, change->gid)))
		return is_touch ? -EACCES : -EPERM;
	return 0;
}

/* Attributes of content that is yet to be published go along with it. Returns the other fields. */
static unsigned fold(struct draft *draft, const struct attribute_change *change)
{
	struct node *node = draft->node;
	struct attribute_change folded = *change;

	/* An old file keeps whatever mode and owner it has when its new content comes. */
	if (node->state != NODE_UNBORN && node->status.links)
		folded.fields &= TIMES;
	expect_attributes(node, &folded);
	draft->attributes.fields |= folded.fields;
	draft->attributes.uid = node->status.uid;
	draft->attributes.gid = node->status.gid;
	draft->attributes.atime = node->status.atime;
	return change->fields & ~folded.fields;
}

/* So that what was shown does not move when the change arrives. Only the owner may name a time. */
static void fix_times(struct attribute_change *change, const struct node *node)
{
	uid_t uid = node->files->user->uid;

	if (uid != 0 && uid != node->status.uid)
		return;
	change->atime = node->status.atime;
	change->mtime = node->status.mtime;
}

static int set_attributes(struct call *call, struct node *node, struct attribute_change wanted)
{
	AUTO_DRAFT *draft = draft_ref(node->draft);
	int r = 0;

	/* Writes that came before must not set the time afterwards. */
	if (draft)
		r = draft_await_turn(call, draft);
	if (r == 0 && draft_is(draft, DRAFT_EDITING))
		draft_close(draft, false);
	if (r == 0 && (call->deferred || draft_is(draft, DRAFT_REPLACING)))
		r = check_rights(node, &wanted);
	if (r == 0 && draft_is(draft, DRAFT_REPLACING))
		wanted.fields = fold(draft, &wanted);
	if (r < 0 || !wanted.fields)
		return r;

	struct file_status before = node->status;
	expect_attributes(node, &wanted);
	if (call->deferred)
		fix_times(&wanted, node);
	/* It may cover a rewrite's tracks. */
	node->version.pages_valid &= !(wanted.fields & SET_MTIME);

	struct change change = { .kind = CHANGE_ATTRIBUTES, .attributes = wanted };
	r = queue_deliver(call, node->files, record_of(&change, node));
	if (r < 0) {
		node->status.mode = before.mode;
		node->status.uid = before.uid;
		node->status.gid = before.gid;
		node->status.mtime = before.mtime;
		node->status.rights = before.rights;
	}
	return r;
}

int node_setattr(struct call *call, struct node *node, struct open_file *file,
		 const struct attribute_change *change, struct attributes *out)
{
	LOCKED(&node->files->lock);
	struct attribute_change rest = *change;

	int r = queue_admit(call, node->files);
	if (r == 0)
		r = reach(call, node);
	if (r == 0 && (rest.fields & SET_SIZE)) {
		r = resize(call, node, file, rest.size);
		rest.fields &= ~(SET_SIZE | (rest.mtime.tv_nsec == UTIME_NOW ? SET_MTIME : 0));
	}
	/* Any other file may have changed hands since we last heard. */
	if (node->state == NODE_UNBORN && rest.uid == node->status.uid)
		rest.fields &= ~SET_UID;
	if (node->state == NODE_UNBORN && rest.gid == node->status.gid)
		rest.fields &= ~SET_GID;
	if (r == 0 && rest.fields)
		r = set_attributes(call, node, rest);
	if (r == 0)
		r = refresh_status(call, node);
	if (r == 0 && !(change->fields & SET_SIZE))
		r = prepare_pages(call, node, NULL);
	if (r < 0)
		return r;
	node->told.set_at = monotonic_now();
	*out = node_lease(node, call);
	return 0;
}
