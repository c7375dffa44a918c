#include "names.h"

#include <sys/sysmacros.h>

#include "attributes.h"
#include "draft.h"
#include "failures.h"
#include "hidden.h"
#include "lookup.h"

int check_new_name(struct call *call, struct node *directory, const char *name, bool unwatched)
{
	int r = queue_admit(call, directory->files) ?: node_await_path(call, directory);
	if (r < 0)
		return directory->removed ? -ENOENT : r;
	if (!directory->directory)
		return -ENOTDIR;
	if (is_old_hidden_name(name))
		return fail(call, -EINVAL, "%s has the form of e2bfs's own staging files", name);

	const struct node *present = node_child(directory, name);
	if (present && !present->absent)
		return -EEXIST;
	return !unwatched || node_permits(directory, W_OK | X_OK) ? 0 : -EACCES;
}

struct attribute_change new_attributes(const struct node *node)
{
	const struct guest *guest = node->files->guest;
	const struct file_status *status = &node->status, *parent = &node->parent->status;
	gid_t given_gid = parent->mode & S_ISGID ? parent->gid : guest->gid;

	return (struct attribute_change){
		.fields = SET_MODE | (status->uid != guest->uid ? SET_UID : 0) |
			  (status->gid != given_gid ? SET_GID : 0),
		.mode = status->mode,
		.uid = status->uid,
		.gid = status->gid,
	};
}

static void add_kind(struct buf *step, struct node *node, const struct new_node *what)
{
	AUTO_FREE char *scratch = NULL;

	switch (what->mode & S_IFMT) {
	case S_IFDIR:
		buf_puts(step, " directory");
		break;
	case S_IFLNK:
		buf_puts(step, " symlink ");
		buf_add_shell_word(step, what->target);
		node->target = xstrdup(what->target);
		node->status.size = (off_t)strlen(what->target);
		break;
	case S_IFSOCK:
		scratch = hidden_name(node->files);
		buf_printf(step, " socket %s", scratch);
		break;
	case S_IFIFO:
		buf_puts(step, " p");
		break;
	case S_IFCHR:
	case S_IFBLK:
		buf_printf(step, " %c %u %u", S_ISCHR(what->mode) ? 'c' : 'b', major(what->device),
			   minor(what->device));
		node->special_device = what->device;
		break;
	default:
		buf_puts(step, " file");
	}
}

/* Delivers the record that makes a node which is in the tree already. */
static int bring_about(struct call *call, struct node *node, struct change *change, bool wait,
		       struct node_entry *out)
{
	struct files *files = node->files;

	change->directories[0] = node_ref(node->parent);
	change->places = true;
	int r = wait ? queue_run(call, files, change, &(struct waiter){ 0 })
		     : queue_deliver(call, files, change);
	if (r == 0 && node->gone)
		r = -ESTALE;
	if (r == 0) {
		*out = node_entry(node);
	} else if (node->parent) {
		/* It may yet come about, or something else may be there. */
		node->parent->directory->listed = 0;
		struct node *unknown = node_add_absent(node->parent, node->name);
		unknown->changed = node->changed;
		unknown->checked = 0;
	}
	return r;
}

int node_make(struct call *call, struct node *directory, const char *name,
	      const struct new_node *what, const struct owner *owner, struct node_entry *out)
{
	LOCKED(&directory->files->lock);

	int r = check_new_name(call, directory, name, call->deferred);
	if (r < 0)
		return r;

	mode_t mode = S_ISLNK(what->mode) ? S_IFLNK | ACCESSPERMS : what->mode;
	AUTO_NODE *node = node_ref(node_add_new(directory, name, mode, owner));
	struct attribute_change attributes = new_attributes(node);
	struct change *change = change_of("make", node);

	/* rsync leaves a time alone if it looks right, so it must not change on arrival. */
	if (S_ISLNK(mode) && call->deferred) {
		attributes.fields |= SET_MTIME;
		attributes.mtime = node->status.mtime;
	}
	buf_puts(&change->step, "make_node ");
	buf_add_shell_word(&change->step, change->path);
	add_attribute_arguments(&change->step, &attributes);
	add_kind(&change->step, node, what);

	/* Whether a special file can be made at all is for the sandbox to say. */
	return bring_about(call, node, change, !S_ISDIR(mode) && !S_ISLNK(mode), out);
}

int node_link(struct call *call, struct node *directory, const char *name, struct node *existing,
	      struct node_entry *out)
{
	if (existing->files != directory->files)
		return -EXDEV;

	LOCKED(&directory->files->lock);
	int r = await_existence(call, existing) ?: ensure_status(call, existing);
	r = r ?: check_new_name(call, directory, name, call->deferred);
	if (r < 0)
		return r;
	if (existing->gone || node_is_moving(existing))
		return -ESTALE;
	if (existing->hidden)
		return -ENOENT;
	if (existing->status.device != directory->status.device)
		return -EXDEV;

	AUTO_NODE *node = node_ref(node_add_new(directory, name, existing->status.mode, NULL));
	node->number = node_number(existing);
	node_revoke_lease(existing);
	existing->status.links++;
	existing->status.ctime = node->status.ctime;
	node->status = existing->status;
	node->guest_ctime = existing->guest_ctime;
	node->special_device = existing->special_device;
	node->target = existing->target ? xstrdup(existing->target) : NULL;

	AUTO_FREE char *from = node_path(existing);
	struct change *change = change_of("link", node);
	script_call(&change->step, "make_link", from, change->path, NULL);
	change->other = node_ref(existing);
	return bring_about(call, node, change, false, out);
}

int sync_node(struct call *call, struct node *node)
{
	struct files *files = node->files;

	int r = node_await_path(call, node);
	if (r < 0)
		return node->removed ? 0 : r;

	struct change *change = change_new("sync", node_path(node));
	script_call(&change->step, "sync_path", change->path, NULL);
	change->repeatable = true;
	r = queue_run(call, files, change, &(struct waiter){ 0 });
	if (r == -EINTR || !call->deferred)
		return r;
	/* Programs often ignore the result for a directory, so that does not count as a report. */
	return (node->directory ? failures_hint(call, files) : failures_report(call, files, NULL))
		       ?: r;
}

int node_sync_directory(struct call *call, struct node *directory)
{
	LOCKED(&directory->files->lock);
	return sync_node(call, directory);
}

int await_existence(struct call *call, struct node *node)
{
	AUTO_DRAFT *draft = draft_ref(node->draft);

	if (draft && (node->unborn || !draft->replacing))
		draft_close(draft, true);
	int r = draft ? draft_await_queue(call, draft) : 0;
	return r ?: node_await_path(call, node);
}
