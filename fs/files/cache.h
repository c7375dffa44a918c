/* The tree of nodes, as last seen in the sandbox and changed since by this mount. */
#pragma once

#include <e2bfs/e2b/status.h>

#include "state.h"

struct directory {
	struct list children;
	size_t child_count;
	double listed;         /* When its names were last known to be complete. */
	uint64_t listed_after; /* The last change that was done by then. */
	bool large;            /* Too large to list for the sake of one name. */
	bool fetching, fetching_below, renewing;

	/* How it is being used, from which lookup.c and walk.c guess what comes next. */
	struct node *trail; /* The child that was last looked up. */
	unsigned misses, forks;
	double missed_at, read_at, forked_at;
	const void *last_branch;
	bool unused; /* Listed on a guess, and not yet needed. */
};

/* Some bytes that were read, by which a file that grew can be told from another. */
struct sample {
	off_t offset;
	uint64_t hash;
	uint32_t length;
	unsigned edits; /* The node's, at the time. */
};

struct node {
	struct files *files;
	struct node *parent; /* NULL for the root, for a file in the spool, and once gone. */
	char *name;          /* For a file in the spool, the whole path. */
	struct table_slot slot;
	struct list sibling;
	unsigned references, opens;

	/* As it is shown. The inode is 0 from a change that makes a new one until that is seen. */
	struct file_status status;
	struct timespec guest_ctime;
	uint64_t number, replaced_inode;
	dev_t special_device;
	char *target;
	struct directory *directory;

	double checked; /* When the sandbox last vouched for the status. */
	/* The kernel may believe the name for this long, and the status unless leased_at is 0. */
	double leased_at, leased_until;
	/* The numbers of the last changes to touch it, and to give it its place. */
	uint64_t changed, placed;

	struct draft *draft;
	struct snapshot *snapshot;
	/* Readers compare these: any change of content, one that came from the sandbox and was no
	 * mere growth, and one that may have been either. */
	unsigned edits, rewrites, doubts;
	struct sample last_read;

	bool absent;         /* Stands for a name that is known not to exist. */
	bool gone;           /* Out of the tree for good. */
	bool removed;        /* Gone by this mount's doing. */
	bool hidden;         /* A staging file, or an open file that was unlinked. */
	bool unborn;         /* Created here, with nothing queued that makes it in the sandbox. */
	bool moving;         /* A rename or removal is awaited, so its path is uncertain. */
	bool seen;           /* Scratch, while a listing is merged. */
	bool changed_unseen; /* The next look will show a change of our own. */
	bool pages_valid;    /* The kernel's page cache is. */
	bool was_read, written_here;
};

/* When a look at the sandbox began, to tell what it cannot have seen. */
struct look {
	double started;
	uint64_t changes_done;
};

static inline struct look look_begin(const struct files *files)
{
	return (struct look){ monotonic_now(), files->queue.done };
}

/* A held node in no directory. `path` is "" for the root. */
struct node *node_new_loose(struct files *files, const char *path, mode_t type);
/* Replaces whatever had the name. The tree keeps the node; it is not held. */
struct node *node_add(struct node *directory, const char *name, mode_t type);
/* The same for something that this mount creates, with the status that it is going to have. */
struct node *node_add_new(struct node *directory, const char *name, mode_t mode,
			  const struct owner *owner);
struct node *node_add_absent(struct node *directory, const char *name);
struct node *node_child(struct node *directory, const char *name);
void node_move(struct node *node, struct node *directory, const char *name);
/* Takes it and all below it out of the tree, and frees those that nobody holds. */
void node_detach(struct node *node);

struct node *node_ref(struct node *node);
void node_unref(struct node *node);
DEFINE_CLEANUP(struct node, node_unref)
/* Declare it after LOCKED(), so that it is released first. */
#define AUTO_NODE AUTO(node_unrefp) struct node

/* The caller owns these. */
char *node_path(const struct node *node);
char *node_child_path(const struct node *directory, const char *name);
bool node_is_within(const struct node *node, const struct node *ancestor);

/* Whether it or an ancestor is `moving`, and the last change that placed any of them. */
bool node_is_moving(const struct node *node);
uint64_t node_last_placed(const struct node *node);
/* Waits until its path may go into a change. -ESTALE if it is gone. */
int node_await_path(struct call *call, struct node *node);
/* Waits until its path leads to it in the sandbox, now. */
int node_await_place(struct call *call, struct node *node);

/* Frees what is stale and unused, if the tree has grown enough to be worth the walk. */
void cache_prune(struct files *files);
