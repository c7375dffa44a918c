/* The tree of nodes, as last seen in the sandbox and changed since by this mount. This file has its
 * shape. freshness.h says what may be believed, and observe.h takes in what the sandbox tells. */
#pragma once

#include <e2bfs/base/table.h>
#include <e2bfs/wire/files.h>

#include "../engine.h"

/*   (new) --> ABSENT
 *     |
 *     +-----> UNBORN --> PRESENT <--> LOST
 *     |         |          ^ ^
 *     +---------|----------+ |
 *               +--> REMOVED <
 *
 * The first three have their name in their parent. The others remember where they were, and work
 * for as long as the sandbox can find their file. */
enum node_state {
	NODE_ABSENT, /* Stands for a name that is known not to exist. */
	NODE_UNBORN, /* Created here, with nothing queued that makes it in the sandbox. */
	NODE_PRESENT,
	NODE_LOST,    /* The sandbox has taken its name away. */
	NODE_REMOVED, /* This mount has. */
};

/* When the sandbox was asked about something, and when it answered. */
struct vouch {
	double asked, heard;
};

struct directory {
	struct node *node;
	struct list children;
	size_t child_count;

	struct vouch listed;   /* freshness.c's. */
	uint64_t listed_stamp; /* observe.c's. */

	/* look.c's. */
	unsigned looks, looks_below; /* Under way. */
	bool large;                  /* Too large to list for the sake of one name. */

	double missed_at; /* When we last heard that some of its events were lost. */
	/* The kernel is to see it removed, and never uses such an inode again. So it is not found
	 * by its ID, which a later directory may get. */
	bool buried;

	/* guesses.c's. */
	struct {
		struct list recent;
		struct node *trail; /* The child that was last looked up. */
		const void *last_branch;
		unsigned credit, misses, forks;
		double missed_at, read_at, forked_at;
		bool unneeded; /* Listed on a guess, and not used since. */
	} use;
};

/* What readers compare, to keep to one version of a file. */
struct version {
	unsigned edits;    /* Any change of content but growth in the sandbox. */
	unsigned rewrites; /* Those that the sandbox made. */
	unsigned breaks;   /* Those of them that did not even leave the fingerprint. */
	unsigned readers, readers_behind;
	struct fingerprint fingerprint;
	double grew_at;
	/* When the version that the kernel was last told of ended, and its size. */
	double rewritten_at;
	off_t old_size;
	bool doubtful;    /* It has changed, and only the fingerprint can tell how. */
	bool suspect;     /* It has a new time, which only more growth can excuse. */
	bool pages_valid; /* The kernel's page cache is. */
	bool pages_whole; /* Or has the start of a file that nobody may write. */
	bool written_here, appended_here;
};

/* What was known of a file's version when a read was asked for. */
struct premise {
	unsigned edits;
	bool has_fingerprint;
};

struct node {
	/* cache.c's. */
	struct files *files;
	struct node *parent; /* NULL for the root alone. */
	char *name;
	enum node_state state;
	unsigned references;
	struct table_slot slot, id_slot;
	struct list sibling;
	struct directory *directory;

	/* As they are shown, with this mount's changes. The ID is unknown from a change that makes
	 * a new one until its outcome. */
	struct file_status status;
	char *target;
	uint64_t number;
	struct version version;
	struct buf *xattrs; /* As the sandbox sent them, or NULL. */

	/* observe.c's: what the sandbox said last. */
	struct {
		uint64_t stamp, name_stamp, digest, replaced_inode;
		uint64_t followed_stamp; /* Of one that came while our appends were under way. */
		off_t size;
		struct timespec mtime, ctime;
		bool guess_shown, meddled;
		double doubted_at; /* Unlike the node's, it ends with the next sighting. */
	} seen;

	/* freshness.c's. */
	struct vouch name_vouch, status_vouch;
	double doubted_at;

	/* lease.c's. */
	struct {
		double status_until, name_until;
		uint64_t displacement;
		off_t size;
		off_t sure_size; /* The kernel has at least this one. */
		struct timespec mtime;
		unsigned edits, rewrites;
		unsigned steps; /* How many of steps.c's are under way. */
		/* When the kernel last got pages, had last got any by the last rewrite, and last
		 * dropped them all. */
		double paged_at, old_pages_at, dropped_at;
		double set_at; /* A SETATTR was answered: that takes a new time, and keeps the
				  pages. */
		/* Who had the last reply, when, and when another thread last had one. */
		pid_t hearer;
		double replied_at, other_replied_at;
		double crossed_at; /* The kernel ignores the reply to what it asked before this. */
		bool too_large;    /* It may have ignored a smaller size. */
		pid_t shrink_hearer;
		double shrunk_at, displaced_at, overlong_until;
		bool mourned;   /* Local watchers know that it has lost its name. */
		char *old_path; /* From which it was last displaced. */
	} told;

	/* The queue's: how many changes to it are under way, how many of them decide its name or
	 * its ID, and the numbers of the last. */
	unsigned changing, placing, publishing;
	unsigned shortening; /* Those that may leave it shorter. */
	uint64_t changed, placed;

	/* pins.c's. */
	struct pin *pin;
	unsigned opens;

	struct draft *draft;
	bool drafted; /* That has bytes which no change carries yet. */
	struct content *content;
};

/* A pin keeps a node's file open in the sandbox. */
struct pin {
	struct list link;
	struct node *node;
	uint64_t number;
	uint64_t first_change; /* No earlier one can have named it. */
	unsigned holders;
	double made;
	bool sent;
	bool unbound;          /* It is to take whichever file has the node's name. */
	bool in_irreplaceable; /* As its directory was when it was opened. */
};

struct cache *cache_new(struct files *files);
void cache_free(struct cache *cache);
struct node *cache_root(const struct files *files);
size_t cache_size(const struct files *files);

/* These replace whatever had the name, which is then lost. The tree keeps the node; it is not held.
 */
struct node *node_add(struct node *directory, const char *name, enum node_state state, mode_t type);
struct node *node_add_absent(struct node *directory, const char *name);
/* Also brings back one that was lost or removed. */
void node_move(struct node *node, struct node *directory, const char *name);
/* Takes its name away, and frees it if nobody holds it. */
void node_unlink(struct node *node, enum node_state state);
void node_transition(struct node *node, enum node_state state);

struct node *node_child(const struct node *directory, const char *name);
/* The next, or with NULL the first, of the lost nodes that had that name. */
struct node *node_departed(const struct node *directory, const char *name,
			   const struct node *after);
/* Gives a node its ID, by which it can then be found. */
void node_identify(struct node *node, struct file_id id);
/* The next, or with NULL the first. */
struct node *node_with_id(const struct files *files, const struct file_id *id,
			  const struct node *after);
struct node *find_directory(const struct files *files, const struct file_id *id);
/* Another node of the same file: the next after that one, or with NULL the first. The sandbox makes
 * these by moving a file to and fro, while each of its names is still believed. */
struct node *node_alias(const struct node *node, const struct node *after);

void node_forget_xattrs(struct node *node);

/* Both accept NULL. */
struct node *node_ref(struct node *node);
void node_unref(struct node *node);
DEFINE_CLEANUP(struct node, node_unref)
/* Declare it after LOCKED(), so that it is released first. */
#define AUTO_NODE AUTO(node_unrefp) struct node

static inline bool node_has_name(const struct node *node)
{
	return node->state != NODE_LOST && node->state != NODE_REMOVED;
}

static inline bool node_is_identified(const struct node *node)
{
	return node->status.id.inode != 0;
}

static inline bool node_has_other_names(const struct node *node)
{
	return !node->directory && node->status.links > 1;
}

/* Whether this mount knows better than the sandbox what its name, or its status, is. */
static inline bool name_is_ahead(const struct node *node)
{
	return node->placing || node->state == NODE_UNBORN || (node->pin && node->pin->unbound);
}

static inline bool status_is_ahead(const struct node *node)
{
	return node->changing || node->drafted || node->state == NODE_UNBORN;
}

/* Whether the sandbox grants all of those among R_OK, W_OK and X_OK. Else -EACCES or -EROFS. */
int node_check_rights(const struct node *node, int wanted);

/* The caller owns these. The first is relative to an ancestor, and empty for that itself. */
char *node_path_from(const struct node *node, const struct node *ancestor);
char *node_path(const struct node *node);
bool node_is_within(const struct node *node, const struct node *ancestor);
