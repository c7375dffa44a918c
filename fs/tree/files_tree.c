#include <e2bfs/tree/files_tree.h>

#include <limits.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/files/open_file.h>
#include <e2bfs/tree/batch.h>
#include <e2bfs/tree/link_target.h>

#include "acl.h"
#include "echoes.h"

struct files_tree {
	struct mount *mount;
	struct sandbox *sandbox;
	char *local_root;
	struct workers *workers;
	struct echoes echoes;
	struct newsfeed *feed;
};

struct file_handle {
	struct handle handle;
	struct files_tree *tree;
	struct open_file *file;
};

static const struct item_ops node_ops;
static const struct handle_ops file_ops;

static struct item item_of(struct node *node)
{
	return (struct item){ .ops = &node_ops, .object = node };
}

static void touch(const struct files_tree *tree)
{
	sandbox_touch(tree->sandbox);
	if (tree->feed)
		newsfeed_touch(tree->feed);
}

/* Every operation starts here or at file_of(), and so counts as a use of the sandbox. */
static struct files_tree *use_tree(struct item item)
{
	struct files_tree *tree = node_observer(item.object);

	touch(tree);
	return tree;
}

static struct open_file *file_of(struct handle *handle)
{
	struct file_handle *open = CONTAINER_OF(handle, struct file_handle, handle);

	touch(open->tree);
	return open->file;
}

/* The sandbox's user shows as the mounting user, and back. */
static struct attributes shown(const struct files_tree *tree, struct attributes attributes)
{
	if (attributes.stat.st_uid == tree->sandbox->channel->user.uid)
		attributes.stat.st_uid = tree->mount->uid;
	if (attributes.stat.st_gid == tree->sandbox->channel->user.gid)
		attributes.stat.st_gid = tree->mount->gid;
	return attributes;
}

static struct owner guest_owner(const struct files_tree *tree, uid_t uid, gid_t gid)
{
	return (struct owner){
		.uid = uid == tree->mount->uid ? tree->sandbox->channel->user.uid : uid,
		.gid = gid == tree->mount->gid ? tree->sandbox->channel->user.gid : gid,
	};
}

/* Only root can make files for others. */
static struct owner creator(const struct files_tree *tree, const struct call *call)
{
	const struct guest_user *guest = &tree->sandbox->channel->user;

	return guest->uid == 0 ? guest_owner(tree, call->uid, call->gid)
			       : (struct owner){ guest->uid, guest->gid };
}

static int give_entry(const struct files_tree *tree, int result, const struct node_entry *found,
		      struct entry *out)
{
	if (result == 0)
		*out = (struct entry){ item_of(found->node), shown(tree, found->attributes) };
	return result;
}

static struct handle *new_handle(struct files_tree *tree, const struct opened *opened)
{
	struct file_handle *open = NEW(struct file_handle);

	*open = (struct file_handle){
		.handle = { .ops = &file_ops,
			    .direct = opened->direct,
			    .keep_cache = opened->keep_cache,
			    .link = tree->sandbox->envd->link },
		.tree = tree,
		.file = opened->file,
	};
	return &open->handle;
}

static void op_hold(struct item item)
{
	node_hold(item.object);
}

static void op_drop(struct item item)
{
	node_drop(item.object);
}

static int op_getattr(struct call *call, struct item item, struct attributes *out)
{
	const struct files_tree *tree = use_tree(item);

	int r = node_getattr(call, item.object, out);
	if (r == 0)
		*out = shown(tree, *out);
	return r;
}

static void op_recall(struct item item, struct attributes *out)
{
	*out = shown(node_observer(item.object), node_recall(item.object));
}

static int op_setattr(struct call *call, struct item item, struct handle *handle,
		      const struct attribute_change *change, struct attributes *out)
{
	const struct files_tree *tree = use_tree(item);
	struct owner owner = guest_owner(tree, change->uid, change->gid);
	struct attribute_change translated = *change;

	translated.uid = owner.uid;
	translated.gid = owner.gid;
	int r = node_setattr(call, item.object, handle ? file_of(handle) : NULL, &translated, out);
	if (r == 0)
		*out = shown(tree, *out);
	return r;
}

static int op_access(struct call *call, struct item item, int wanted)
{
	use_tree(item);
	return node_access(call, item.object, wanted);
}

static struct owner local_user(const struct files_tree *tree)
{
	return (struct owner){ tree->mount->uid, tree->mount->gid };
}

static struct owner guest_user(const struct files_tree *tree)
{
	return guest_owner(tree, tree->mount->uid, tree->mount->gid);
}

static int op_get_xattr(struct call *call, struct item item, const char *name, struct buf *value)
{
	const struct files_tree *tree = use_tree(item);

	int r = node_get_xattr(call, item.object, name, value);
	if (r == 0)
		acl_translate(name, value, guest_user(tree), local_user(tree));
	return r;
}

static int op_list_xattrs(struct call *call, struct item item, struct buf *names)
{
	use_tree(item);
	return node_list_xattrs(call, item.object, names);
}

static int op_set_xattr(struct call *call, struct item item, const char *name, const char *value,
			size_t length, int flags)
{
	const struct files_tree *tree = use_tree(item);
	AUTO_BUF translated = { 0 };

	buf_add(&translated, value, length);
	acl_translate(name, &translated, local_user(tree), guest_user(tree));
	return node_set_xattr(call, item.object, name, buf_text(&translated), length, flags);
}

static int op_remove_xattr(struct call *call, struct item item, const char *name)
{
	use_tree(item);
	return node_remove_xattr(call, item.object, name);
}

static bool wants_raw_links(const struct files_tree *tree, const struct call *call)
{
	return tree->mount->options.raw_symlinks ||
	       batches_want_raw_links(tree->mount->batches, call);
}

static int op_readlink(struct call *call, struct item item, struct buf *target)
{
	const struct files_tree *tree = use_tree(item);
	AUTO_BUF raw = { 0 };
	AUTO_BUF path = { 0 };

	int r = node_readlink(call, item.object, &raw, &path);
	if (r < 0)
		return r;
	if (wants_raw_links(tree, call))
		buf_puts(target, raw.data);
	else
		link_target_confine(target, tree->local_root, path.data, raw.data);
	if (!streq(buf_text(target), raw.data))
		tree->mount->links_rewritten++;
	return target->length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static int op_open(struct call *call, struct item item, int flags, struct handle **out)
{
	struct files_tree *tree = use_tree(item);
	struct opened opened;

	int r = file_open(call, item.object, flags, &opened);
	if (r == 0)
		*out = new_handle(tree, &opened);
	return r;
}

static int op_statfs(struct call *call, struct item item, struct statvfs *out)
{
	return node_statfs(call, item.object, out);
}

static int op_lookup(struct call *call, struct item directory, const char *name, struct entry *out)
{
	const struct files_tree *tree = use_tree(directory);
	struct node_entry found;

	return give_entry(tree, node_lookup(call, directory.object, name, &found), &found, out);
}

static int op_peek(struct item directory, const char *name, struct entry *out)
{
	const struct files_tree *tree = use_tree(directory);
	struct node_entry found;

	return give_entry(tree, node_peek(directory.object, name, &found), &found, out);
}

static int op_open_directory(struct call *call, struct item directory)
{
	use_tree(directory);
	return node_open_directory(call, directory.object);
}

static void op_close_directory(struct item directory)
{
	node_close_directory(directory.object);
}

static void add_name(void *listing, const char *name, ino_t inode, mode_t type)
{
	listing_add(listing, name, inode, type);
}

static int op_list(struct call *call, struct item directory, struct listing *out)
{
	use_tree(directory);
	return node_list(call, directory.object, add_name, out);
}

static int op_sync_directory(struct call *call, struct item directory)
{
	use_tree(directory);
	return node_sync_directory(call, directory.object);
}

static int op_creation_mask(struct call *call, struct item directory, mode_t umask)
{
	return node_creation_mask(call, directory.object, umask);
}

static int op_create(struct call *call, struct item directory, const char *name, mode_t mode,
		     int flags, struct entry *out, struct handle **handle)
{
	struct files_tree *tree = use_tree(directory);
	struct owner owner = creator(tree, call);
	struct node_entry made;
	struct opened opened;

	int r = file_create(call, directory.object, name, mode, flags, &owner, &made, &opened);
	if (r == 0)
		*handle = new_handle(tree, &opened);
	return give_entry(tree, r, &made, out);
}

static int op_make(struct call *call, struct item directory, const char *name,
		   const struct new_node *what, struct entry *out)
{
	const struct files_tree *tree = use_tree(directory);
	struct owner owner = creator(tree, call);
	struct new_node translated = *what;
	struct node_entry made;

	if (S_ISLNK(what->mode) && !wants_raw_links(tree, call))
		translated.target = link_target_release(tree->local_root, what->target);
	return give_entry(tree, node_make(call, directory.object, name, &translated, &owner, &made),
			  &made, out);
}

static int op_unlink(struct call *call, struct item directory, const char *name)
{
	use_tree(directory);
	return node_remove(call, directory.object, name, false);
}

static int op_rmdir(struct call *call, struct item directory, const char *name)
{
	use_tree(directory);
	return node_remove(call, directory.object, name, true);
}

static int op_link(struct call *call, struct item directory, const char *name, struct item existing,
		   struct entry *out)
{
	const struct files_tree *tree = use_tree(directory);
	struct node_entry made;

	return give_entry(tree, node_link(call, directory.object, name, existing.object, &made),
			  &made, out);
}

static int op_rename(struct call *call, struct item directory, const char *name,
		     struct item new_directory, const char *new_name, unsigned flags)
{
	use_tree(directory);
	return node_rename(call, directory.object, name, new_directory.object, new_name, flags);
}

static const struct item_ops node_ops = {
	.hold = op_hold,
	.drop = op_drop,
	.shared = true,
	.getattr = op_getattr,
	.recall = op_recall,
	.setattr = op_setattr,
	.access = op_access,
	.readlink = op_readlink,
	.open = op_open,
	.statfs = op_statfs,
	.get_xattr = op_get_xattr,
	.list_xattrs = op_list_xattrs,
	.set_xattr = op_set_xattr,
	.remove_xattr = op_remove_xattr,
	.lookup = op_lookup,
	.peek = op_peek,
	.open_directory = op_open_directory,
	.close_directory = op_close_directory,
	.list = op_list,
	.sync_directory = op_sync_directory,
	.creation_mask = op_creation_mask,
	.create = op_create,
	.make = op_make,
	.unlink = op_unlink,
	.rmdir = op_rmdir,
	.link = op_link,
	.rename = op_rename,
};

static ssize_t op_read(struct call *call, struct handle *handle, char *buffer, size_t size,
		       off_t offset)
{
	return file_read(call, file_of(handle), buffer, size, offset);
}

static int op_write(struct call *call, struct handle *handle, const char *bytes, size_t size,
		    off_t offset, bool append)
{
	return file_write(call, file_of(handle), bytes, size, offset, append);
}

static int op_getattr_of_file(struct call *call, struct handle *handle, struct attributes *out)
{
	int r = file_getattr(call, file_of(handle), out);

	if (r == 0)
		*out = shown(CONTAINER_OF(handle, struct file_handle, handle)->tree, *out);
	return r;
}

static off_t op_seek(struct call *call, struct handle *handle, off_t offset, bool for_hole)
{
	return file_seek(call, file_of(handle), offset, for_hole);
}

static int op_flush(struct call *call, struct handle *handle)
{
	return file_flush(call, file_of(handle));
}

static int op_sync(struct call *call, struct handle *handle)
{
	return file_sync(call, file_of(handle));
}

static int op_allocate(struct call *call, struct handle *handle, int mode, off_t offset,
		       off_t length)
{
	return file_allocate(call, file_of(handle), mode, offset, length);
}

static ssize_t op_copy(struct call *call, struct handle *from, off_t from_offset, struct handle *to,
		       off_t to_offset, size_t length)
{
	return file_copy(call, file_of(from), from_offset, file_of(to), to_offset, length);
}

static int op_lock(struct call *call, struct handle *handle, struct lock *lock)
{
	return file_lock(call, file_of(handle), lock);
}

static int op_unlock(struct call *call, struct handle *handle, const struct unlock *unlock,
		     bool waits)
{
	return file_unlock(call, file_of(handle), unlock, waits);
}

static void op_release(struct call *call, struct handle *handle)
{
	file_release(file_of(handle), !call->cancelled);
	free(CONTAINER_OF(handle, struct file_handle, handle));
}

static const struct handle_ops file_ops = {
	.read = op_read,
	.write = op_write,
	.getattr = op_getattr_of_file,
	.seek = op_seek,
	.flush = op_flush,
	.sync = op_sync,
	.allocate = op_allocate,
	.copy = op_copy,
	.lock = op_lock,
	.unlock = op_unlock,
	.release = op_release,
};

static void on_change(void *context, struct node *node)
{
	const struct files_tree *tree = context;

	mount_expire(tree->mount, item_of(node));
}

static void on_all_changed(void *context)
{
	mount_expire_all(((struct files_tree *)context)->mount);
}

static void drop_pages(void *context, struct node *file, off_t from)
{
	mount_drop_pages(((struct files_tree *)context)->mount, item_of(file), from);
}

static void lengthen(void *context, struct node *file, off_t size, char last)
{
	mount_lengthen(((struct files_tree *)context)->mount, item_of(file), size, last);
}

struct stale_name {
	struct mount *mount;
	struct node *directory;
	char *name;
};

static void forget_name(void *context)
{
	AUTO_FREE struct stale_name *stale = context;

	mount_forget(stale->mount, item_of(stale->directory), stale->name);
	node_drop(stale->directory);
	free(stale->name);
}

static void on_displaced(void *context, struct node *directory, const char *name)
{
	const struct files_tree *tree = context;
	struct stale_name *stale = NEW(struct stale_name);

	*stale = (struct stale_name){ tree->mount, directory, xstrdup(name) };
	workers_run(tree->workers, forget_name, stale);
}

struct files_tree *files_tree_new(struct mount *mount, struct sandbox *sandbox, const char *place)
{
	struct files_tree *tree = NEW(struct files_tree);

	*tree = (struct files_tree){
		.mount = mount,
		.sandbox = sandbox,
		.local_root = xasprintf("%s/%s", mount->mountpoint, place),
		.workers = workers_new(),
	};
	tree->echoes = (struct echoes){ mount, tree->local_root + strlen(mount->mountpoint) + 1,
					&node_ops };
	files_observe(sandbox->files, (struct files_observer){ .changed = on_change,
							       .displaced = on_displaced,
							       .all_changed = on_all_changed,
							       .drop_pages = drop_pages,
							       .lengthen = lengthen,
							       .context = tree });
	if (!mount->options.no_events)
		tree->feed = newsfeed_new(sandbox->files, mount->options.outage,
					  echoes_hooks(&tree->echoes));
	return tree;
}

void files_tree_free(struct files_tree *tree)
{
	if (!tree)
		return;
	if (tree->feed)
		newsfeed_free(tree->feed);
	files_observe(tree->sandbox->files, (struct files_observer){ 0 });
	workers_free(tree->workers);
	free(tree->local_root);
	free(tree);
}

struct item files_tree_root(struct files_tree *tree)
{
	return item_of(files_root(tree->sandbox->files));
}

/* Walks as far as it can, since a link or a missing name may be on the way. */
int files_tree_statfs_home(struct call *call, struct files_tree *tree, struct statvfs *out)
{
	AUTO_FREE char *path = xstrdup(tree->sandbox->channel->user.home);
	struct node *at = files_root(tree->sandbox->files);
	char *rest = NULL;
	int r = 0;

	node_hold(at);
	for (char *name = strtok_r(path, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
		struct node_entry next;
		if ((r = node_lookup(call, at, name, &next)) < 0)
			break;
		bool deeper = S_ISDIR(next.attributes.stat.st_mode);
		node_drop(deeper ? at : next.node);
		if (!deeper)
			break;
		at = next.node;
	}
	if (r == 0 || r == -ENOENT || r == -EACCES)
		r = node_statfs(call, at, out);
	node_drop(at);
	return r;
}
