#include "lookout.h"

#include <sys/inotify.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "../descriptor.h"
#include "../filesystem.h"
#include "../status.h"
#include "notices.h"

#define JOURNAL_BYTES (2UL << 20)
#define SHARE_OF_WATCHES 4 /* One in so many. */

struct watched {
	struct table_slot by_watch, by_inode;
	struct list link;
	struct file_id id;
	int watch;
	enum interest interest;
};

struct lookout {
	int notifier;
	size_t capacity;

	pthread_mutex_t lock;
	struct table by_watch, by_inode;
	struct list by_use, favourites; /* Each is in one. The latest come last. */
	struct journal journal;
	bool changing;
	const struct change *own; /* While its notices are drained. */
};

struct lookout *lookout_new(void)
{
	struct lookout *lookout = NEW(struct lookout);

	lookout->notifier = notifier_open();
	lookout->capacity = MIN(notifier_limit() / SHARE_OF_WATCHES, MOST_FAVOURITES);
	pthread_mutex_init(&lookout->lock, NULL);
	list_init(&lookout->by_use);
	list_init(&lookout->favourites);
	journal_init(&lookout->journal, JOURNAL_BYTES);
	return lookout;
}

static void forget(struct lookout *lookout, struct watched *watched)
{
	if (!watched)
		return;
	table_remove(&lookout->by_watch, &watched->by_watch);
	table_remove(&lookout->by_inode, &watched->by_inode);
	list_remove(&watched->link);
	free(watched);
}

void lookout_free(struct lookout *lookout)
{
	lookout_forget_favourites(lookout);
	LIST_EACH(watched, &lookout->by_use, struct watched, link)
		forget(lookout, watched);
	table_free(&lookout->by_watch);
	table_free(&lookout->by_inode);
	journal_free(&lookout->journal);
	closep(&lookout->notifier);
	free(lookout);
}

static struct watched *find_by_watch(const struct lookout *lookout, int watch)
{
	TABLE_EACH(watched, &lookout->by_watch, hash_u64(watch, 0), struct watched, by_watch)
		if (watched->watch == watch)
			return watched;
	return NULL;
}

static struct watched *find_by_id(const struct lookout *lookout, const struct file_id *id)
{
	TABLE_EACH(watched, &lookout->by_inode, hash_u64(id->inode, 0), struct watched, by_inode)
		if (file_id_equal(&watched->id, id))
			return watched;
	return NULL;
}

static bool make_room(struct lookout *lookout)
{
	struct watched *oldest = LIST_FRONT(&lookout->by_use, struct watched, link);

	if (lookout->by_watch.count < lookout->capacity)
		return true;
	if (!oldest)
		return false;
	inotify_rm_watch(lookout->notifier, oldest->watch);
	forget(lookout, oldest);
	return true;
}

static struct watched *add(struct lookout *lookout, int fd, const char *name,
			   const struct file_id *id)
{
	/* The name may have gone to another directory, whose events would pass for this one's. */
	AUTO_CLOSE int directory = open_path(fd, name);
	if (directory < 0 || !has_id(directory, "", id) || !make_room(lookout))
		return NULL;

	int watch = notifier_watch(lookout->notifier, directory, "");
	if (watch < 0)
		return NULL;

	struct watched *watched = NEW(struct watched);
	*watched = (struct watched){ .id = *id, .watch = watch };
	forget(lookout, find_by_watch(lookout, watch));
	list_init(&watched->link);
	table_insert(&lookout->by_watch, &watched->by_watch, hash_u64(watch, 0));
	table_insert(&lookout->by_inode, &watched->by_inode, hash_u64(id->inode, 0));
	return watched;
}

bool lookout_watch(struct lookout *lookout, int fd, const char *name,
		   const struct file_status *status, enum interest interest)
{
	if (!S_ISDIR(status->mode) || !status->id.inode)
		return false;

	const struct filesystem *filesystem = filesystem_of(fd, name, &status->id);
	if (filesystem->remote || (filesystem->traits & TRAIT_UNSIZED))
		return false;

	LOCKED(&lookout->lock);
	struct watched *watched = find_by_id(lookout, &status->id);
	if (!watched)
		watched = add(lookout, fd, name, &status->id);
	if (!watched)
		return false;

	watched->interest = MAX(watched->interest, interest);
	list_remove(&watched->link);
	list_append(watched->interest == INTEREST_FAVOURITE ? &lookout->favourites
							    : &lookout->by_use,
		    &watched->link);
	return true;
}

void lookout_forget_favourites(struct lookout *lookout)
{
	LOCKED(&lookout->lock);
	LIST_EACH(watched, &lookout->favourites, struct watched, link) {
		watched->interest = INTEREST_ENTERED;
		list_remove(&watched->link);
		list_append(&lookout->by_use, &watched->link);
	}
}

bool lookout_has_entered(struct lookout *lookout, const struct file_id *directory)
{
	LOCKED(&lookout->lock);
	const struct watched *watched = find_by_id(lookout, directory);

	return watched && watched->interest >= INTEREST_ENTERED;
}

static bool is_last_name_of(const char *name, const char *path)
{
	const char *slash = strrchr(path, '/');

	return streq(name, slash ? slash + 1 : path);
}

/* A change also dates the directory of its place. One that has no ID yet is the mount's own. */
static bool is_at(const struct place *place, const struct happening *event,
		  const struct whereabouts *where)
{
	const struct directory_ref *directory = &place->directory;

	if (!place->name)
		return false;
	if (event->kind == EVENT_CHANGE && (event->marks & MARK_DIRECTORY) &&
	    (*directory->below || !file_id_equal(&directory->id, &where->directory)) &&
	    is_last_name_of(where->name, *directory->below ? directory->below : directory->path))
		return true;
	return streq(place->name, where->name) &&
	       (*directory->below || !directory->id.inode ||
		file_id_equal(&directory->id, &where->directory));
}

static bool is_named_by(const struct change *change, const struct happening *event,
			const struct whereabouts *where)
{
	return !*where->name || is_at(&change->file.place, event, where) ||
	       (change->kind == CHANGE_LINK && is_at(&change->link.to, event, where)) ||
	       (change->kind == CHANGE_RENAME && is_at(&change->rename.to, event, where));
}

static struct whereabouts locate(const struct lookout *lookout, int watch, const char *name)
{
	const struct watched *watched = find_by_watch(lookout, watch);

	if (!watched)
		return (struct whereabouts){ .name = "" };
	return (struct whereabouts){ watched->id, name };
}

static void take_notice(void *context, const struct notice *notice)
{
	struct lookout *lookout = context;
	const struct change *own = lookout->own;
	struct happening event = {
		.kind = notice->kind,
		.marks = notice->marks,
		.at = locate(lookout, notice->watch, notice->name),
		.from = locate(lookout, notice->from_watch, notice->from_name),
	};

	if (event.kind != EVENT_OVERFLOW) {
		if (!*event.at.name && !*event.from.name)
			return;
		/* The guest keeps a file open for as long as it is locked. */
		if (own && own->kind == CHANGE_UNLOCK && event.kind == EVENT_CHANGE &&
		    event.marks == MARK_CLOSED)
			return;
		if (own && is_named_by(own, &event, &event.at) &&
		    is_named_by(own, &event, &event.from))
			return;
	}
	journal_add(&lookout->journal, &event);
}

static void end_watch(void *context, int watch)
{
	forget(context, find_by_watch(context, watch));
}

static void drain(struct lookout *lookout)
{
	static const struct notice_hooks hooks = { take_notice, end_watch };

	notifier_drain(lookout->notifier, &hooks, lookout);
}

void lookout_begin_change(struct lookout *lookout)
{
	LOCKED(&lookout->lock);
	drain(lookout);
	lookout->changing = true;
}

void lookout_end_change(struct lookout *lookout, const struct change *change)
{
	LOCKED(&lookout->lock);
	lookout->own = change;
	drain(lookout);
	lookout->own = NULL;
	lookout->changing = false;
}

void lookout_await(struct lookout *lookout)
{
	notifier_await(lookout->notifier);
}

void lookout_read(struct lookout *lookout, void (*read)(void *context, struct journal *journal),
		  void *context)
{
	LOCKED(&lookout->lock);
	if (!lookout->changing)
		drain(lookout);
	read(context, &lookout->journal);
}
