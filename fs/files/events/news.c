#include "news.h"

#include <math.h>

#include "../cache/freshness.h"
#include "../cache/lease.h"
#include "../cache/observe.h"
#include "../fetch/look.h"

/* A directory with more names than this learns no others from events. */
#define MOST_CHILDREN 8192
/* Seconds by which a look may have been quicker than the event. */
#define LONGEST_LEAD 5.0

/* For a name that the cache does not have, and whose directory could claim that there is none. */
static bool has_room_for_name(struct node *directory)
{
	if (!listing_is_fresh(directory, INFINITY) && !listing_is_on_its_way(directory))
		return false;
	if (directory->directory->child_count < MOST_CHILDREN)
		return true;
	node_expire(directory);
	return false;
}

static void doubt_name(struct node *directory, const char *name)
{
	struct node *child = node_child(directory, name);

	if (child)
		node_expire(child);
	node_expire(directory);
}

static bool has_use_for(const struct news *news, struct node *directory, const struct spot *spot)
{
	return node_child(directory, spot->name) ||
	       (spot->file.stamp && find_directory(news->files, &spot->file.status.id)) ||
	       has_room_for_name(directory);
}

static void take_name(const struct news *news, struct node *directory, const struct spot *spot)
{
	const struct sighting *file = spot->file.stamp ? &spot->file : NULL;

	observe_name(directory, spot->name, file, spot->stamp, news->asked);

	/* The outcome of a change of ours may be older than the news. A name that has just gone is
	 * often about to come back, and an empty file to be filled: tar would not even open that.
	 */
	struct node *child = node_child(directory, spot->name);
	if (name_is_ahead(child))
		doubt_name(directory, spot->name);
	else if (status_is_ahead(child) || child->state == NODE_ABSENT)
		doubt_node(child);
	else if (S_ISREG(child->status.mode) && child->status.size == 0)
		doubt_sighting(child);
}

static void take_spot(const struct news *news, struct node *directory, const struct spot *spot)
{
	if (!directory) {
		if (spot->directory.inode)
			note_stray_news(news->files, &spot->directory);
		return;
	}
	if (spot->parent.stamp)
		observe_file(directory, &spot->parent, news->asked);
	if (spot->parent.stamp && status_is_ahead(directory))
		doubt_sighting(directory);

	if (!spot->stamp) {
		doubt_name(directory, spot->name);
		note_stray_news(news->files, &spot->directory);
		return;
	}
	if (!names_are_news(directory, spot->stamp, news->asked))
		return;
	if (has_use_for(news, directory, spot))
		take_name(news, directory, spot);
	else
		note_stray_news(news->files, &spot->directory);
}

static struct node *directory_of(const struct news *news, const struct spot *spot)
{
	if (!spot->name || !*spot->name || is_hidden_name(spot->name))
		return NULL;
	return node_ref(find_directory(news->files, &spot->directory));
}

static bool is_of_kind(const struct node *node, unsigned marks)
{
	return node && node->state != NODE_ABSENT && !node->directory == !(marks & MARK_DIRECTORY);
}

static struct scene with_present(struct node *directory, const char *name, unsigned marks)
{
	struct node *child = directory ? node_child(directory, name) : NULL;

	return (struct scene){ directory, name, is_of_kind(child, marks) ? child : NULL };
}

/* With the node that has lately lost the name, whose watchers have yet to hear of that. */
static struct scene with_departed(struct node *directory, const char *name, unsigned marks)
{
	struct scene scene = { directory, name, NULL };
	double earliest = monotonic_now() - LONGEST_LEAD;

	for (struct node *each = NULL;
	     directory && (each = node_departed(directory, name, each));) {
		if (each->told.mourned || each->doubted_at < earliest || !is_of_kind(each, marks))
			continue;
		if (!scene.node || each->doubted_at < scene.node->doubted_at)
			scene.node = each;
	}
	if (scene.node)
		scene.node->told.mourned = true;
	return scene;
}

/* The kernel will never use a directory again that it has seen removed, so there must be no doubt.
 */
static struct scene with_destroyed(struct node *directory, const char *name, unsigned marks)
{
	struct scene scene = with_departed(directory, name, marks);

	if ((marks & MARK_DIRECTORY) && (marks & MARK_OUTDATED))
		scene.node = NULL;
	if (scene.node && scene.node->directory)
		scene.node->directory->buried = true;
	return scene;
}

static void tell_move(struct news *news, const struct event *event, struct node *to,
		      struct node *from)
{
	struct scene source = with_departed(from, event->from.name, event->marks);
	struct scene target = with_destroyed(to, event->at.name, event->marks);

	/* A directory that is known to have gone elsewhere stays where it is, for whoever is in it.
	 */
	if ((event->marks & MARK_DIRECTORY) && (!source.node || !to))
		source.node = with_present(to, event->at.name, event->marks).node;
	rumours_add(&news->rumours, EVENT_MOVE, event->marks, target, source);
}

static void tell(struct news *news, const struct event *event, struct node *at, struct node *from)
{
	const char *name = event->at.name;
	struct scene scene = with_present(at, name, event->marks);

	if (event->kind == EVENT_MOVE) {
		tell_move(news, event, at, from);
		return;
	}
	if (event->kind == EVENT_REMOVE)
		scene = with_destroyed(at, name, event->marks);
	else if (event->kind == EVENT_CREATE && (event->marks & MARK_OUTDATED))
		scene.node = NULL;
	rumours_add(&news->rumours, event->kind, event->marks, scene, (struct scene){ 0 });
}

static void take_overflow(struct news *news, const struct file_id *id)
{
	struct node *directory = find_directory(news->files, id);

	note_stray_news(news->files, id);
	if (!directory)
		return;
	node_expire_with_children(directory);
	directory->directory->missed_at = monotonic_now();
	news->overflowed = true;
}

void take_event(struct news *news, const struct event *event)
{
	if (event->kind == EVENT_OVERFLOW) {
		take_overflow(news, &event->at.directory);
		return;
	}

	AUTO_NODE *at = directory_of(news, &event->at);
	AUTO_NODE *from = directory_of(news, &event->from);
	bool moves_directory = event->kind == EVENT_MOVE && (event->marks & MARK_DIRECTORY);

	/* In this order, a directory that has moved keeps what is known of it. */
	take_spot(news, at, &event->at);
	take_spot(news, from, &event->from);
	if (!news->is_old || moves_directory)
		tell(news, event, at, from);
}
