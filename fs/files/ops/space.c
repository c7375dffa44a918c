#include "space.h"

#include "../cache/address.h"
#include "../cache/freshness.h"
#include "../queue/queue.h"

/* The last answer. */
struct space {
	uint64_t device, changes;
	struct vouch vouch;
	struct statvfs value;
};

struct space *space_new(void)
{
	return NEW(struct space);
}

/* The nearest directory that the sandbox has by now. */
static struct node *settled_directory(struct node *node)
{
	while (node->parent &&
	       !(node->directory && node_has_name(node) && node_is_identified(node)))
		node = node->parent;
	return node;
}

static int ask(struct call *call, struct node *directory, struct statvfs *out)
{
	AUTO_ADDRESS address = address_of_name(directory, "");
	struct question question = { .kind = REQUEST_SPACE };
	AUTO_ANSWER answer = { 0 };

	wire_directory_ref(WIRE_WRITER(&question.arguments), &address.ref.place.directory);
	int r = files_ask(call, directory->files, &question, &answer);
	buf_free(&question.arguments);
	if (r < 0)
		return r;

	struct wire wire = wire_reader(answer.head.data, answer.head.length);
	wire_space(&wire, out);
	return channel_check(call, &wire);
}

int node_statfs(struct call *call, struct node *node, struct statvfs *out)
{
	struct files *files = node->files;
	LOCKED(&files->lock);
	AUTO_NODE *directory = node_ref(settled_directory(node));
	struct space now = {
		.device = directory->status.id.device,
		.changes = queue_last_wanted(files) - queue_pending(files),
	};

	if (files->space->device != now.device || files->space->changes != now.changes ||
	    !vouch_is_fresh(files, files->space->vouch)) {
		double asked = monotonic_now();
		int r = ask(call, directory, &now.value);
		if (r < 0)
			return r;
		vouch_for(&now.vouch, asked);
		*files->space = now;
	}
	*out = files->space->value;
	return 0;
}
