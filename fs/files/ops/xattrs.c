/* Extended attributes. A status says whether a file has any, so most questions need no request. */
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "../cache/address.h"
#include "../cache/lease.h"
#include "../queue/queue.h"
#include "status.h"

#define MOST_KEPT (8 * KIB) /* For each file, since no budget covers them. */

static int ask(struct call *call, struct node *node, struct buf *out)
{
	AUTO_ADDRESS address = address_of(node);
	struct question question = { .kind = REQUEST_XATTRS, .limit = LONGEST_XATTRS };
	AUTO_ANSWER answer = { 0 };

	wire_file_ref(WIRE_WRITER(&question.arguments), &address.ref);
	int r = files_ask(call, node->files, &question, &answer);
	buf_free(&question.arguments);
	if (r < 0)
		return r;

	struct wire wire = wire_reader(answer.body.data, answer.body.length);
	while (wire_has_more(&wire))
		wire_xattr(&wire, &(struct xattr){ 0 });
	buf_add(out, answer.body.data, answer.body.length);
	return channel_check(call, &wire);
}

/* Gives them all, as they go on the wire, unless the file has none of those traits. */
static int fetch(struct call *call, struct node *node, unsigned traits, struct buf *out)
{
	int r = reach(call, node);

	if (r == 0 && (node->status.traits & traits) && !node->xattrs)
		r = await_arrival(call, node);
	if (r < 0 || !(node->status.traits & traits))
		return r;
	if (node->xattrs) {
		buf_add(out, node->xattrs->data, node->xattrs->length);
		return 0;
	}

	uint64_t digest = node->seen.digest, changed = node->changed;
	r = ask(call, node, out);
	if (r == 0 && !node->xattrs && out->length <= MOST_KEPT && node->seen.digest == digest &&
	    node->changed == changed) {
		node->xattrs = NEW(struct buf);
		buf_add(node->xattrs, out->data, out->length);
	}
	return r;
}

static int get(struct call *call, struct node *node, const char *name, struct buf *value)
{
	AUTO_BUF all = { 0 };

	int r = fetch(call, node, xattr_trait(name), &all);
	if (r < 0)
		return r;
	for (struct wire wire = wire_reader(all.data, all.length); wire_has_more(&wire);) {
		struct xattr xattr;
		wire_xattr(&wire, &xattr);
		if (streq(xattr.name, name)) {
			buf_add(value, xattr.value.data, xattr.value.length);
			return 0;
		}
	}
	return -ENODATA;
}

int node_get_xattr(struct call *call, struct node *node, const char *name, struct buf *value)
{
	/* ls stops asking for a security label once it has been told this. */
	if (!is_shared_xattr(name))
		return -EOPNOTSUPP;

	LOCKED(&node->files->lock);
	return get(call, node, name, value);
}

int node_list_xattrs(struct call *call, struct node *node, struct buf *names)
{
	LOCKED(&node->files->lock);
	AUTO_BUF all = { 0 };

	int r = fetch(call, node, TRAIT_XATTRS, &all);
	if (r < 0)
		return r;
	for (struct wire wire = wire_reader(all.data, all.length); wire_has_more(&wire);) {
		struct xattr xattr;
		wire_xattr(&wire, &xattr);
		if (xattr_trait(xattr.name) == TRAIT_XATTRS)
			buf_add(names, xattr.name, strlen(xattr.name) + 1);
	}
	if (node->status.traits & TRAIT_ACL)
		buf_add(names, ACCESS_ACL, sizeof(ACCESS_ACL));
	if (node->status.traits & TRAIT_DEFAULT_ACL)
		buf_add(names, DEFAULT_ACL, sizeof(DEFAULT_ACL));
	return 0;
}

#define ACL_HEADER sizeof(struct posix_acl_xattr_header)
#define ACL_ENTRY sizeof(struct posix_acl_xattr_entry)

/* The permission bits that go with an ACL. Its mask comes after its group, and replaces that. */
static mode_t mode_of_acl(const char *acl, size_t length)
{
	mode_t owner = 0, group = 0, others = 0;

	for (size_t at = ACL_HEADER; at + ACL_ENTRY <= length; at += ACL_ENTRY) {
		struct posix_acl_xattr_entry entry;
		memcpy(&entry, acl + at, sizeof(entry));
		unsigned tag = le16toh(entry.e_tag);
		mode_t rights = le16toh(entry.e_perm) & S_IRWXO;
		if (tag == ACL_USER_OBJ)
			owner = rights;
		else if (tag == ACL_GROUP_OBJ || tag == ACL_MASK)
			group = rights;
		else if (tag == ACL_OTHER)
			others = rights;
	}
	return owner << 6 | group << 3 | others;
}

/* Whether a mode says all that it does. cp -p sets one of these on every file. */
static bool is_plain_acl(const char *name, size_t length)
{
	return streq(name, ACCESS_ACL) && length == ACL_HEADER + 3 * ACL_ENTRY;
}

int node_creation_mask(struct call *call, struct node *directory, mode_t umask)
{
	LOCKED(&directory->files->lock);
	AUTO_BUF acl = { 0 };

	if (!(directory->status.traits & TRAIT_DEFAULT_ACL))
		return (int)umask;

	int r = get(call, directory, DEFAULT_ACL, &acl);
	if (r < 0)
		return r == -ENODATA ? (int)umask : r;
	return (int)(~mode_of_acl(acl.data, acl.length) & ACCESSPERMS);
}

static int change_xattr(struct call *call, struct node *node, struct change *change)
{
	unsigned trait = xattr_trait(change->xattr.pair.name);
	/* What an ACL does to the mode, and whether a name is there, is for the sandbox to say. */
	bool can_defer = change->kind == CHANGE_SET_XATTR && trait == TRAIT_XATTRS &&
			 !change->xattr.flags && node_check_rights(node, W_OK) == 0;

	int r = await_existence(call, node);
	if (r < 0)
		return r;
	node->status.traits |= trait;
	node->status.ctime = wall_now();
	node_forget_xattrs(node);
	revoke_status(node);

	struct record *record = record_of(change, node);
	if (can_defer)
		r = queue_deliver(call, node->files, record);
	else
		r = queue_run(call, node->files, record);
	if (r == -ENODATA || r == -EOPNOTSUPP)
		call->why[0] = '\0';
	return r;
}

static int prepare(struct call *call, struct node *node, const char *name)
{
	if (!is_shared_xattr(name))
		return -EOPNOTSUPP;

	int r = queue_admit(call, node->files);
	if (r < 0)
		return r;
	return reach(call, node);
}

/* A new file may have inherited an ACL that we have not heard of yet. */
static bool may_have(const struct node *node, const char *name)
{
	bool may_inherit = !node->seen.stamp && (node->parent->status.traits & TRAIT_DEFAULT_ACL);

	return (node->status.traits & xattr_trait(name)) || may_inherit;
}

int node_set_xattr(struct call *call, struct node *node, const char *name, const char *value,
		   size_t length, int flags)
{
	struct change change = { .kind = CHANGE_SET_XATTR,
				 .xattr = { { name, { value, length } }, flags } };
	struct attribute_change chmod = { .fields = SET_MODE };

	{
		LOCKED(&node->files->lock);
		int r = prepare(call, node, name);
		if (r < 0)
			return r;
		if (!is_plain_acl(name, length) || may_have(node, name))
			return change_xattr(call, node, &change);
		chmod.mode = (node->status.mode & (S_ISUID | S_ISGID | S_ISVTX)) |
			     mode_of_acl(value, length);
		if (chmod.mode == (node->status.mode & ALLPERMS))
			return 0;
	}

	/* The kernel does not know that this changes the mode, so it gets no lease on the old one.
	 */
	int r = node_setattr(call, node, NULL, &chmod, &(struct attributes){ 0 });
	LOCKED(&node->files->lock);
	revoke_status(node);
	return r;
}

int node_remove_xattr(struct call *call, struct node *node, const char *name)
{
	struct change change = { .kind = CHANGE_REMOVE_XATTR, .xattr.pair.name = name };

	LOCKED(&node->files->lock);
	int r = prepare(call, node, name);
	if (r < 0)
		return r;
	if (!may_have(node, name))
		return xattr_trait(name) == TRAIT_XATTRS ? -ENODATA : 0;
	r = queue_admit_destruction(call, node->files);
	return r < 0 ? r : change_xattr(call, node, &change);
}
