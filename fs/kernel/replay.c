#include "replay.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/base/watchers.h>

#include "pretence.h"

#define MOST_STEPS 131072 /* Of all paths that wait. */
#define MOST_AT_ONCE 64
#define MOST_TRIES 4

/* The search for watchers takes one part of the time in so many. */
#define SEARCH_THRIFT 10
#define WATCHED_FOR 1.0 /* Seconds for which one that was found counts as there. */

#define OVERFLOWED "changes come faster than local watchers can be told: some were left out"

struct waiting {
	struct list link;
	struct echo echo;
};

struct replay {
	const struct mount *mount;
	struct pretence *pretence;
	struct workers *workers;
	_Atomic dev_t device;

	/* The replaying thread's. */
	double watched_until, next_search;

	pthread_mutex_t lock;
	struct list queue;
	size_t count, steps;
	bool open, running;
};

struct replay *replay_new(const struct mount *mount, struct pretence *pretence)
{
	struct replay *replay = NEW(struct replay);

	replay->mount = mount;
	replay->pretence = pretence;
	replay->workers = workers_new();
	pthread_mutex_init(&replay->lock, NULL);
	list_init(&replay->queue);
	return replay;
}

void replay_free(struct replay *replay)
{
	workers_free(replay->workers);
	free(replay);
}

/* Asks the filesystem nothing. */
static struct statx glance(int fd, const char *path)
{
	struct statx facts = { 0 };

	statx(fd, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, 0, &facts);
	return facts;
}

static dev_t device_of(struct statx facts)
{
	return makedev(facts.stx_dev_major, facts.stx_dev_minor);
}

/* No link and no other mount is entered, since calls there would be real. */
static int open_within(int directory, const char *path, int flags)
{
	struct open_how how = {
		.flags = flags | O_NOFOLLOW | O_CLOEXEC,
		.resolve = RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV,
	};

	return (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
}

static int open_directory_of(int root, const struct echo_path *path)
{
	AUTO_BUF names = { 0 };

	for (size_t i = 0; i + 1 < path->count; i++)
		buf_printf(&names, "%s%s", i ? "/" : "", path->steps[i].name);
	return open_within(root, buf_text(&names), O_PATH | O_DIRECTORY);
}

static const char *name_of(const struct echo_path *path)
{
	return path->steps[path->count - 1].name;
}

/* Setting the mtime alone counts as a write, and setting both times as a change of attributes. */
static void replay_marks(int directory, const char *name, unsigned marks)
{
	const struct timespec mtime_alone[] = { { .tv_nsec = UTIME_OMIT },
						{ .tv_nsec = UTIME_NOW } };
	const int itself = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW;
	struct statx facts;

	if (!(marks & (MARK_WRITTEN | MARK_ATTRIBUTES | MARK_CLOSED)))
		return;

	AUTO_CLOSE int file = open_within(directory, name, O_PATH);
	if (file < 0 ||
	    statx(file, "", itself | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &facts) < 0)
		return;
	if (marks & MARK_WRITTEN)
		utimensat(file, "", mtime_alone, itself);
	if (marks & MARK_ATTRIBUTES)
		utimensat(file, "", NULL, itself);
	if ((marks & MARK_CLOSED) && S_ISREG(facts.stx_mode))
		closep(&(int){ open_within(directory, name, O_WRONLY | O_NONBLOCK) });
}

static void replay_creation(int directory, const char *name, unsigned marks)
{
	int r = marks & MARK_DIRECTORY ? mkdirat(directory, name, 0)
				       : mknodat(directory, name, S_IFREG, 0);

	if (r == 0)
		replay_marks(directory, name, marks);
}

/* To find out that a name is taken, the kernel always asks; and then it has the echo's file there.
 */
static void prepare_departure(struct replay *replay, int directory, const char *name)
{
	mkdirat(directory, name, 0);
	pretence_expect_lookup(replay->pretence);
}

static void replay_removal(struct replay *replay, int directory, const char *name, unsigned marks)
{
	for (int tries = 0; tries < MOST_TRIES; tries++) {
		prepare_departure(replay, directory, name);
		if (unlinkat(directory, name, marks & MARK_DIRECTORY ? AT_REMOVEDIR : 0) == 0)
			return;
	}
}

static void replay_move(struct replay *replay, int root, int directory, const struct echo *echo)
{
	AUTO_CLOSE int source = open_directory_of(root, &echo->from);

	for (int tries = 0; source >= 0 && tries < MOST_TRIES; tries++) {
		prepare_departure(replay, source, name_of(&echo->from));
		if (renameat(source, name_of(&echo->from), directory, name_of(&echo->at)) == 0)
			return;
	}
}

static void act_out(struct replay *replay, int root, const struct echo *echo)
{
	AUTO_CLOSE int directory = open_directory_of(root, &echo->at);
	const char *name = name_of(&echo->at);

	if (directory < 0)
		return;
	if (echo->kind == EVENT_CREATE)
		replay_creation(directory, name, echo->marks);
	else if (echo->kind == EVENT_REMOVE)
		replay_removal(replay, directory, name, echo->marks);
	else if (echo->kind == EVENT_MOVE)
		replay_move(replay, root, directory, echo);
	else
		replay_marks(directory, name, echo->marks);
}

/* The mount point may have been unmounted, or mounted over. */
static int open_root(struct replay *replay)
{
	int root = open(replay->mount->mountpoint, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root >= 0 && device_of(glance(root, "")) == replay->device &&
	    pretence_is_reached_by(replay->pretence, root))
		return root;
	closep(&root);
	return -1;
}

/* The answer is from after the call began. */
static bool is_watched(struct replay *replay)
{
	if (monotonic_now() < replay->watched_until)
		return true;
	call_sleep(&(struct call){ .stop = &replay->mount->stopping },
		   replay->next_search - monotonic_now());

	double began = monotonic_now();
	bool found = watchers_find(replay->device, NULL);
	replay->next_search = monotonic_now() + (monotonic_now() - began) * SEARCH_THRIFT;
	if (found)
		replay->watched_until = replay->next_search + WATCHED_FOR;
	return found;
}

static bool moves_a_known_directory(const struct echo *echo)
{
	return echo->kind == EVENT_MOVE && (echo->marks & MARK_DIRECTORY) && echo->at.count &&
	       echo->from.count && echo->from.steps[echo->from.count - 1].item.ops;
}

static struct waiting *take_next(struct replay *replay, bool *is_open)
{
	LOCKED(&replay->lock);
	struct waiting *next = LIST_FRONT(&replay->queue, struct waiting, link);

	list_remove(&next->link);
	replay->count--;
	replay->steps -= next->echo.at.count + next->echo.from.count;
	*is_open = replay->open;
	return next;
}

static void replay_some(struct replay *replay, size_t count, bool watched)
{
	AUTO_CLOSE int root = -1;

	for (size_t i = 0; i < count; i++) {
		bool is_open;
		AUTO_FREE struct waiting *next = take_next(replay, &is_open);
		bool is_wanted = is_open && (watched || moves_a_known_directory(&next->echo));

		if (is_wanted && root < 0)
			root = open_root(replay);
		if (is_wanted && root >= 0) {
			pretence_begin(replay->pretence, &next->echo);
			act_out(replay, root, &next->echo);
			pretence_begin(replay->pretence, NULL);
		}
		echo_free(&next->echo);
	}
}

/* With none, the thread's work is over. */
static size_t count_waiting(struct replay *replay)
{
	LOCKED(&replay->lock);
	replay->running = replay->count > 0;
	if (!replay->running)
		pretence_cast(replay->pretence, false);
	return replay->count;
}

static void stop_accepting(struct replay *replay)
{
	LOCKED(&replay->lock);
	replay->open = false;
}

static void run(void *context)
{
	struct replay *replay = context;

	/* If e2bfs is killed, a thread in a call to its own mount is freed only by the closing of
	 * /dev/fuse, so it must not share that descriptor. Its group of workers is its own.
	 * Having none of the tree's descriptors either, it may do nothing to an item but drop it.
	 */
	if (close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE) < 0) {
		log_warning("local watchers cannot be told of changes: close_range() fails (%m)");
		stop_accepting(replay);
	}
	pretence_cast(replay->pretence, true);
	for (size_t count; (count = count_waiting(replay));) {
		bool watched = is_watched(replay);

		replay_some(replay, watched ? MIN(count, MOST_AT_ONCE) : count, watched);
	}
}

static bool enqueue(struct replay *replay, struct echo echo)
{
	LOCKED(&replay->lock);
	if (replay->steps >= MOST_STEPS && !log_has_recent_error(OVERFLOWED))
		log_error(OVERFLOWED);
	if (!replay->open || replay->steps >= MOST_STEPS)
		return false;

	struct waiting *waiting = NEW(struct waiting);
	waiting->echo = echo;
	list_append(&replay->queue, &waiting->link);
	replay->count++;
	replay->steps += echo.at.count + echo.from.count;
	if (!replay->running)
		workers_run(replay->workers, run, replay);
	replay->running = true;
	return true;
}

void replay_add(struct replay *replay, struct echo echo)
{
	if (!enqueue(replay, echo))
		echo_free(&echo);
}

void replay_find_watched(struct replay *replay, struct buf *inodes)
{
	if (replay->device)
		watchers_find(replay->device, inodes);
}

void replay_open(struct replay *replay)
{
	replay->device = device_of(glance(AT_FDCWD, replay->mount->mountpoint));
	LOCKED(&replay->lock);
	replay->open = true;
}

void replay_close(struct replay *replay)
{
	stop_accepting(replay);
	workers_free(TAKE(replay->workers));
}
