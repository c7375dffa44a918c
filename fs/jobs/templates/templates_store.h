/* Template contexts that were copied in. They are plain local files, which outlast the mount:
 *
 *	$XDG_STATE_HOME/e2bfs/templates/v1/NAME/context
 *
 * Every path is opened one name at a time and without following links, so nothing that is stored
 * can lead an operation out of the store. A context cannot be changed while its build runs.
 *
 * Threads: call from any thread. The store's lock is never held across a call to a job. */
#pragma once

#include <e2bfs/jobs/job.h>

struct template_store {
	struct mount *mount;
	pthread_mutex_t lock; /* Guards the rest, and every node. */
	char *path;           /* NULL until template_store_open(). */
	int fd;
	struct table nodes;
};

/* A name in the store that the kernel or a job knows. */
struct stored_node {
	struct template_store *store;
	struct table_slot slot;
	unsigned references;
	struct stored_node *parent; /* Held. NULL for a job's own directory. */
	struct job *job;            /* Held, by a job's own directory alone. */
	char *name;
	int removed_fd; /* Once its name is gone, this keeps the file; until then, -1. */
	bool removed;
};

struct template_store *template_store_new(struct mount *mount);
/* Its nodes must have been dropped. */
void template_store_free(struct template_store *store);
/* Makes the store on first use. Its path and fd never change afterwards. */
int template_store_open(struct call *call, struct template_store *store);

/* Both are held. The first needs the store to be open. */
struct stored_node *stored_node_of_job(struct template_store *store, struct job *job);
struct stored_node *stored_node_child(struct stored_node *parent, const char *name);
void stored_node_hold(struct stored_node *node);
void stored_node_drop(struct stored_node *node);
DEFINE_CLEANUP(struct stored_node, stored_node_drop)
#define AUTO_STORED_NODE AUTO(stored_node_dropp) struct stored_node

/* Held. */
struct job *stored_node_job(struct stored_node *node);

/* An O_PATH descriptor for the node itself, even if it is a link. */
int stored_node_open(struct stored_node *node);

/* unlinkat() and renameat2(), which also keep the nodes right. */
int stored_node_remove(struct stored_node *parent, const char *name, int flags);
int stored_node_rename(struct stored_node *parent, const char *name, struct stored_node *new_parent,
		       const char *new_name, unsigned flags);

/* Borrowed, as the node is. */
struct item stored_item(struct stored_node *node);
