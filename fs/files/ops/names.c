#include "names.h"

#include "../cache/address.h"
#include "../cache/expect.h"
#include "../cache/freshness.h"
#include "../cache/lease.h"
#include "../cache/observe.h"
#include "../fetch/ensure.h"
#include "../fetch/ways.h"
#include "../queue/queue.h"
#include "status.h"

int check_new_name(struct call *call, struct node *directory, const char *name)
{
	if (!directory->directory)
		return -ENOTDIR;
	if (is_hidden_name(name))
		return fail(call, -EINVAL, "%s has the form of e2bfs's own staging files", name);

	int r = queue_admit(call, directory->files);
	if (r == 0)
		r = check_way(call, directory);
	if (r == 0 &&
	    (node_check_rights(directory, W_OK | X_OK) < 0 || directory->state == NODE_LOST))
		r = ensure_status(call, directory);
	if (r < 0)
		return r;
	if (directory->state == NODE_REMOVED)
		return -ENOENT;

	const struct node *present = node_child(directory, name);
	if (present && present->state != NODE_ABSENT)
		return -EEXIST;
	return node_check_rights(directory, W_OK | X_OK);
}

bool takes_a_lock(const struct node *directory, const char *name)
{
	return directory->files->options.exclusive || is_lock_name(name);
}

void lock_was_taken(struct files *files)
{
	doubt_all(files);
	revoke_all(files);
}

struct timespec directory_time(const struct call *call, const struct node *directory)
{
	return call->deferred ? directory->status.mtime : (struct timespec){ 0 };
}

/* Delivers the record that makes a node which is in the tree already. */
static int bring_about(struct call *call, struct node *node, struct record *record, bool must_wait,
		       struct node_entry *out)
{
	struct files *files = node->files;
	bool is_lock = is_lock_name(node->name);

	record->names[0] = node_ref(node);
	int r;
	if (must_wait || is_lock)
		r = queue_run(call, files, record);
	else
		r = queue_deliver(call, files, record);
	if (r < 0) {
		/* It may yet come about, or something else may be there. */
		observe_loss(node);
		return r;
	}
	if (is_lock)
		lock_was_taken(files);
	*out = node_lease_entry(node, call);
	return 0;
}

int node_make(struct call *call, struct node *directory, const char *name,
	      const struct new_node *what, const struct owner *owner, struct node_entry *out)
{
	LOCKED(&directory->files->lock);

	int r = check_new_name(call, directory, name);
	if (r < 0)
		return r;

	mode_t mode = S_ISLNK(what->mode) ? S_IFLNK | ACCESSPERMS : what->mode;
	AUTO_NODE *node = node_ref(expect_new(directory, name, NODE_PRESENT, mode, owner));
	node->status.special_device = what->device;
	if (S_ISLNK(mode)) {
		node->target = xstrdup(what->target);
		node->status.size = (off_t)strlen(what->target);
	}
	expect_entries(directory, S_ISDIR(mode));

	AUTO_ADDRESS address = address_of_name(directory, name);
	struct change change = {
		.kind = CHANGE_MAKE,
		.file = address.ref,
		.time = directory_time(call, directory),
		.make = { *what, expected_attributes(node) },
	};
	/* It is too late to say that somebody else was quicker, which git and mkdir -p take well.
	 */
	change.make.adopts = call->deferred && !takes_a_lock(directory, name);
	/* rsync leaves a time alone if it looks right, so it must not change on arrival. */
	if (call->deferred)
		change.make.attributes.fields |= SET_MTIME;

	struct record *record = record_new(&change, node);
	record->subject = node_ref(node);
	record->directories[0] = node_ref(directory);
	/* Whether a special file can be made at all is for the sandbox to say. */
	return bring_about(call, node, record, !S_ISDIR(mode) && !S_ISLNK(mode), out);
}

static struct node *expect_twin(struct node *directory, const char *name, struct node *existing)
{
	struct node *twin = expect_new(directory, name, NODE_PRESENT, existing->status.mode, NULL);

	revoke_status(existing);
	existing->status.links++;
	existing->status.ctime = twin->status.ctime;
	existing->seen.guess_shown = twin->seen.guess_shown = true;
	twin->number = node_number(existing);
	node_identify(twin, existing->status.id);
	twin->status = existing->status;
	twin->seen.size = existing->seen.size;
	twin->seen.mtime = existing->seen.mtime;
	twin->seen.ctime = existing->seen.ctime;
	twin->target = existing->target ? xstrdup(existing->target) : NULL;
	return twin;
}

int node_link(struct call *call, struct node *directory, const char *name, struct node *existing,
	      struct node_entry *out)
{
	if (existing->files != directory->files)
		return -EXDEV;

	LOCKED(&directory->files->lock);
	int r = reach(call, existing);
	if (r == 0)
		r = await_existence(call, existing);
	if (r == 0)
		r = check_new_name(call, directory, name);
	if (r < 0)
		return r;
	if (existing->status.links == 0)
		return -ENOENT;
	if (existing->status.id.mount != directory->status.id.mount)
		return -EXDEV;

	AUTO_NODE *twin = node_ref(expect_twin(directory, name, existing));
	expect_entries(directory, 0);

	AUTO_ADDRESS to = address_of_name(directory, name);
	struct change change = {
		.kind = CHANGE_LINK,
		.time = directory_time(call, directory),
		.link.to = to.ref.place,
	};
	struct record *record = record_of(&change, existing);
	record->twin = node_ref(twin);
	record->directories[1] = node_ref(directory);
	return bring_about(call, twin, record, false, out);
}

int sync_node(struct call *call, struct node *node)
{
	struct files *files = node->files;
	struct change change = { .kind = CHANGE_SYNC };
	int r;

	if (node->state == NODE_UNBORN || node->state == NODE_REMOVED)
		r = queue_await(call, files, queue_last_wanted(files));
	else
		r = queue_run(call, files, record_of(&change, node));
	if (r == -EINTR || !call->deferred)
		return r;

	/* Programs often ignore the result for a directory, so that does not count as a report. */
	int failure = node->directory ? failures_check(call, files, writer_of(call))
				      : failures_report(call, files, NULL);
	return failure < 0 ? failure : r;
}

int node_sync_directory(struct call *call, struct node *directory)
{
	LOCKED(&directory->files->lock);
	return sync_node(call, directory);
}
