#include "expect.h"

#include "observe.h"

#define OWNER_SHIFT 6
#define ANY_EXECUTE (S_IXUSR | S_IXGRP | S_IXOTH)

/* Only the sandbox knows the rights to somebody else's file. */
static void expect_rights(struct node *node)
{
	struct file_status *status = &node->status;
	uid_t uid = node->files->user->uid;

	if (uid == 0)
		status->rights =
			R_OK | W_OK | (node->directory || (status->mode & ANY_EXECUTE) ? X_OK : 0);
	else if (uid == status->uid)
		status->rights = (status->mode & S_IRWXU) >> OWNER_SHIFT;
}

struct node *expect_new(struct node *directory, const char *name, enum node_state state,
			mode_t mode, const struct owner *owner)
{
	const struct guest_user *user = directory->files->user;
	struct node *node = node_add(directory, name, state, mode & S_IFMT);
	struct file_status *status = &node->status;

	*status = (struct file_status){
		.id = { directory->status.id.mount, directory->status.id.device },
		.mode = mode,
		.links = S_ISDIR(mode) ? 2 : 1,
		.size = S_ISDIR(mode) ? 4 * KIB : 0,
		.uid = owner ? owner->uid : user->uid,
		.gid = owner ? owner->gid : user->gid,
	};
	if (directory->status.mode & S_ISGID) {
		status->gid = directory->status.gid;
		status->mode |= S_ISDIR(mode) ? S_ISGID : 0;
	}
	if (S_ISDIR(mode))
		status->traits = directory->status.traits & TRAIT_DEFAULT_ACL;
	status->atime = status->mtime = status->ctime = wall_now();
	expect_rights(node);
	node->seen.digest = UNKNOWN_DIGEST;
	node->version.written_here = true;
	return node;
}

struct attribute_change expected_attributes(const struct node *node)
{
	const struct guest_user *user = node->files->user;
	const struct file_status *status = &node->status, *parent = &node->parent->status;
	gid_t given_gid = parent->mode & S_ISGID ? parent->gid : user->gid;

	return (struct attribute_change){
		.fields = (status->uid != user->uid ? SET_UID : 0) |
			  (status->gid != given_gid ? SET_GID : 0),
		.mode = status->mode & ALLPERMS,
		.uid = status->uid,
		.gid = status->gid,
		.atime = status->atime,
		.mtime = status->mtime,
	};
}

void expect_entries(struct node *directory, int subdirectories)
{
	struct file_status *status = &directory->status;

	status->ctime = status->mtime = wall_now();
	/* Some filesystems do not count them. */
	if (status->links >= 2)
		status->links = MAX((int64_t)status->links + subdirectories, 2);
}

static void drop_privileges(struct file_status *status)
{
	status->mode &= ~(S_ISUID | (status->mode & S_IXGRP ? S_ISGID : 0));
}

void expect_content(struct node *node, off_t changed_from, off_t size)
{
	struct file_status *status = &node->status;

	status->size = node->told.size = size;
	node->told.sure_size = MIN(node->told.sure_size, size);
	status->ctime = status->mtime = wall_now();
	if (node->state != NODE_UNBORN)
		drop_privileges(status);
	node->version.edits++;
	if (changed_from < node->version.fingerprint.size)
		node->version.fingerprint = (struct fingerprint){ 0 };
	node->version.written_here = true;
	node->version.appended_here = false;
}

void expect_attributes(struct node *node, const struct attribute_change *change)
{
	struct file_status *status = &node->status;

	status->ctime = wall_now();
	if (change->fields & SET_UID)
		status->uid = change->uid;
	if (change->fields & SET_GID)
		status->gid = change->gid;
	if ((change->fields & (SET_UID | SET_GID)) && !node->directory)
		drop_privileges(status);
	if (change->fields & SET_MODE)
		status->mode = (status->mode & S_IFMT) | (change->mode & ALLPERMS);
	if (change->fields & SET_ATIME)
		status->atime = change->atime.tv_nsec == UTIME_NOW ? status->ctime : change->atime;
	if (change->fields & SET_MTIME)
		status->mtime = change->mtime.tv_nsec == UTIME_NOW ? status->ctime : change->mtime;
	if (change->fields & SET_MODE)
		expect_rights(node);
	node_forget_xattrs(node);
}
