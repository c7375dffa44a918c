/* What all parts of one mount's tree share.
 * Threads: call from any thread. Fields are read-only while the mount serves, unless atomic. */
#pragma once

#include <e2bfs/base/budget.h>
#include <e2bfs/item/echo.h>

struct api;
struct batches;
struct json_object;
struct log_store;
struct roster;

enum keepalive {
	KEEPALIVE_BUSY,
	KEEPALIVE_ALWAYS,
	KEEPALIVE_NEVER,
};

/* Which sandboxes are paused and resumed to get them across the plan's cap. */
enum rollover {
	ROLLOVER_OWN, /* Those that `new` has made. */
	ROLLOVER_ALWAYS,
	ROLLOVER_NEVER,
};

struct mount_options {
	const char *user;     /* NULL: the template's. */
	const char *code_url; /* NULL: derived from the sandbox's. */
	bool writeback;
	bool exclusive;
	bool compresses, deltas;
	bool local_locks, no_events;
	bool raw_symlinks;
	bool shared;  /* With other users of this machine. */
	bool network; /* For a local sandbox. */
	double cache_timeout;
	uint64_t memory;
	uint64_t log_cache;
	double outage; /* May be INFINITY. */
	enum keepalive keepalive;
	unsigned timeout;
	enum rollover rollover;
	bool wake;
	struct json_object *creation; /* For `new`, or NULL: see creation.h. */
};

/* How the tree speaks to the kernel layer. None of these blocks or calls back into the tree on the
 * caller's thread, so they may be used with any lock held. */
struct mount_notifier {
	void (*wake)(void *context, const void *object);
	void (*expire)(void *context, const struct item *item); /* NULL: all. */
	/* The rest are exceptions: see the functions below. */
	void (*forget)(void *context, struct item directory, const char *name);
	void (*drop_pages)(void *context, struct item file, off_t from);
	void (*lengthen)(void *context, struct item file, off_t size, char last);
	void (*echo)(void *context, struct echo echo);
	void (*find_watched)(void *context, struct buf *inodes);
	void *context;
};

struct mount {
	const char *source;     /* As it was typed. */
	const char *mountpoint; /* Absolute, with no links. */
	struct mount_options options;
	uid_t uid;
	gid_t gid;
	struct timespec started;
	struct budget *budget;
	struct log_store *logs; /* Of all jobs, within options.log_cache. */
	struct api *api;        /* NULL if there is no key. */
	struct roster *roster;  /* The sandboxes that are connected. */
	struct batches *batches;
	struct mount_notifier notifier;
	atomic_ullong links_rewritten;
	atomic_bool stopping; /* Set as the mount ends: a `stop` for calls. */
};

/* Makes the parked reads of the object's items again. A wake is not lost if it comes while a read
 * is still on its way to being parked. */
void mount_wake(struct mount *mount, const void *object);

/* Drops the attributes that the kernel has cached for an item, or for all. */
void mount_expire(struct mount *mount, struct item item);
void mount_expire_all(struct mount *mount);

/* Has the kernel let go of a name, and of what is unused below it. It waits for the operations on
 * the directory, so it is for background work that holds no lock. */
void mount_forget(struct mount *mount, struct item directory, const char *name);
/* Has it drop a file's pages from there on, and ignore the attributes that it is asking for. It
 * waits for the reads and writes of those pages, so it is not for them, and no lock may be held. */
void mount_drop_pages(struct mount *mount, struct item file, off_t from);
/* The same holds for this, which raises the size that it has by giving it the last byte. */
void mount_lengthen(struct mount *mount, struct item file, off_t size, char last);

/* Takes the echo, for local watchers to hear. It never waits, but may drop its items at once. */
void mount_echo(struct mount *mount, struct echo echo);
/* Adds the inode numbers, as uint64_t, that local programs watch. It takes some milliseconds. */
void mount_find_watched(struct mount *mount, struct buf *inodes);

/* Fails, with the sentence that says why, if the mount has no `api`. */
int mount_need_api(struct call *call, const struct mount *mount);

/* Attributes for an item of e2bfs's own: the mounting user's, dated at the mount's start, with an
 * inode number made from the item, and valid for no time. */
struct attributes mount_attributes(const struct mount *mount, struct item item, mode_t mode,
				   off_t size);
