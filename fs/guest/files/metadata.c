#include "metadata.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>

#include <e2bfs/base/text.h>

#include "descriptor.h"

int set_attributes(int fd, const struct attribute_change *change)
{
	const struct timespec omit = { .tv_nsec = UTIME_OMIT };
	const struct timespec times[] = { change->fields & SET_ATIME ? change->atime : omit,
					  change->fields & SET_MTIME ? change->mtime : omit };
	uid_t uid = change->fields & SET_UID ? change->uid : (uid_t)-1;
	gid_t gid = change->fields & SET_GID ? change->gid : (gid_t)-1;
	struct fd_path path = fd_path(fd);

	/* The owner comes first, since changing it clears setuid. */
	if (change->fields & (SET_UID | SET_GID) && fchownat(fd, "", uid, gid, AT_EMPTY_PATH) < 0)
		return -errno;
	if (change->fields & SET_MODE && chmod(path.text, change->mode) < 0)
		return -errno;
	if (change->fields & (SET_ATIME | SET_MTIME) &&
	    utimensat(AT_FDCWD, path.text, times, 0) < 0)
		return -errno;
	return 0;
}

int apply_attributes(struct step *step)
{
	int r = step_find(step, BIND_SAME);
	if (r == 0)
		r = set_attributes(step->subject.fd, &step->change->attributes);
	return r;
}

static bool has_xattr(const struct step *step)
{
	return getxattr(fd_path(step->subject.fd).text, step->change->xattr.pair.name, NULL, 0) >=
	       0;
}

int apply_set_xattr(struct step *step)
{
	const struct xattr *pair = &step->change->xattr.pair;
	int flags = step->change->xattr.flags;

	int r = step_find(step, BIND_SAME);
	if (r < 0)
		return r;

	if (step->redo)
		flags &= ~XATTR_CREATE;
	else if (flags & XATTR_CREATE && !has_xattr(step))
		step_intend(step, (struct intent){ 0 });
	return or_errno(setxattr(fd_path(step->subject.fd).text, pair->name, pair->value.data,
				 pair->value.length, flags));
}

int apply_remove_xattr(struct step *step)
{
	int r = step_find(step, BIND_SAME);

	if (r < 0)
		return r;
	if (has_xattr(step))
		step_intend(step, (struct intent){ 0 });
	r = or_errno(removexattr(fd_path(step->subject.fd).text, step->change->xattr.pair.name));
	return r == -ENODATA && step->redo ? 0 : r;
}

mode_t mode_after_write(mode_t mode)
{
	return mode & ALLPERMS & ~(mode & S_IXGRP ? S_ISUID | S_ISGID : S_ISUID);
}

static int inherit_xattrs(int fd, int old)
{
	struct fd_path from = fd_path(old), to = fd_path(fd);
	AUTO_FREE char *names = xmalloc(XATTR_LIST_MAX);
	AUTO_FREE char *value = xmalloc(XATTR_SIZE_MAX);

	int length = or_errno(listxattr(from.text, names, XATTR_LIST_MAX));
	if (length < 0)
		return length == -EOPNOTSUPP ? 0 : length;

	removexattr(to.text, ACCESS_ACL); /* The directory's default. */
	for (const char *name = names; name < names + length; name += strlen(name) + 1) {
		if (streq(name, "security.capability")) /* A write clears it. */
			continue;
		ssize_t size = getxattr(from.text, name, value, XATTR_SIZE_MAX);
		if ((size < 0 || setxattr(to.text, name, value, size, 0) < 0) &&
		    is_shared_xattr(name))
			return -errno;
	}
	return 0;
}

int inherit_metadata(int fd, const struct found *old, mode_t mode)
{
	struct attribute_change change = { SET_MODE, mode, old->status.uid, old->status.gid };
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	if (status.st_uid != change.uid || status.st_gid != change.gid)
		change.fields |= SET_UID | SET_GID;
	int r = inherit_xattrs(fd, old->fd);
	if (r == 0)
		r = set_attributes(fd, &change);
	return r;
}
