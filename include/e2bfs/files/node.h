/* The names in a sandbox. A node stands for one name in one directory, not for the guest's inode:
 * a file that is moved or replaced in the sandbox is a new node, and the old one gives ESTALE.
 * Owners are the guest's. A change has arrived when its call returns, unless call->deferred.
 *
 * Threads: call from any thread. A node that a function gives out is held, and must be dropped. */
#pragma once

#include <sys/statvfs.h>

#include <e2bfs/files/attributes.h>
#include <e2bfs/files/files.h>

struct node;

struct node_entry {
	struct node *node;
	struct attributes attributes;
};

/* Whom a new file is for, if not for the sandbox's user. */
struct owner {
	uid_t uid;
	gid_t gid;
};

/* changed() runs, under the engine's lock, when attributes that were given out as still valid turn
 * out wrong. Set it before any node is used. */
void files_observe(struct files *files, void (*changed)(void *context, struct node *node),
		   void *context);
void *node_observer(const struct node *node);

/* Borrowed. */
struct node *files_root(struct files *files);

void node_hold(struct node *node);
void node_drop(struct node *node);

int node_getattr(struct call *call, struct node *node, struct attributes *out);
int node_lookup(struct call *call, struct node *directory, const char *name,
		struct node_entry *out);
/* A lookup that the cache can answer, else -EWOULDBLOCK. */
int node_peek(struct node *directory, const char *name, struct node_entry *out);
/* visit() runs under the engine's lock. */
int node_list(struct call *call, struct node *directory,
	      void (*visit)(void *context, const char *name, ino_t inode, mode_t type),
	      void *context);
/* The target as the sandbox has it, and where the link stands at that moment. */
int node_readlink(struct call *call, struct node *node, struct buf *target, struct buf *path);
int node_statfs(struct call *call, struct node *node, struct statvfs *out);

/* `owner` may be NULL. */
int node_make(struct call *call, struct node *directory, const char *name,
	      const struct new_node *what, const struct owner *owner, struct node_entry *out);
int node_link(struct call *call, struct node *directory, const char *name, struct node *existing,
	      struct node_entry *out);
int node_remove(struct call *call, struct node *directory, const char *name, bool is_directory);
int node_rename(struct call *call, struct node *directory, const char *name,
		struct node *new_directory, const char *new_name, unsigned flags);
int node_sync_directory(struct call *call, struct node *directory);

struct open_file;

/* `file` is that of an ftruncate(), or NULL. */
int node_setattr(struct call *call, struct node *node, struct open_file *file,
		 const struct attribute_change *change, struct attributes *out);
