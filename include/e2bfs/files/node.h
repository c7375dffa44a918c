/* The names in a sandbox. A node stands for one file under one name. A directory that the sandbox
 * moves stays the same node; any other file that loses its name works only while it is open.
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

/* Hears when what was given out as still valid turns out wrong. Each runs under the engine's lock.
 */
struct files_observer {
	void (*changed)(void *context, struct node *node);
	/* The name means another file now. The directory is held, to be dropped later. */
	void (*displaced)(void *context, struct node *directory, const char *name);
	void (*all_changed)(void *context);
	/* The steps in which a change of content may be told. These run without the lock. */
	void (*drop_pages)(void *context, struct node *file, off_t from);
	void (*lengthen)(void *context, struct node *file, off_t size, char last);
	void *context;
};

/* Set it before any node is used. */
void files_observe(struct files *files, struct files_observer observer);
/* The observer's context. */
void *node_observer(const struct node *node);

/* Borrowed. */
struct node *files_root(struct files *files);

void node_hold(struct node *node);
void node_drop(struct node *node);

int node_getattr(struct call *call, struct node *node, struct attributes *out);
/* As it was last known, and valid for no time. */
struct attributes node_recall(struct node *node);
/* `wanted` is as for access(2). */
int node_access(struct call *call, struct node *node, int wanted);
int node_lookup(struct call *call, struct node *directory, const char *name,
		struct node_entry *out);
/* A lookup that the cache can answer, else -EWOULDBLOCK. */
int node_peek(struct node *directory, const char *name, struct node_entry *out);
int node_open_directory(struct call *call, struct node *directory);
void node_close_directory(struct node *directory);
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

/* Extended attributes: user.* and the ACLs. Each listed name is followed by a NUL. */
int node_get_xattr(struct call *call, struct node *node, const char *name, struct buf *value);
int node_list_xattrs(struct call *call, struct node *node, struct buf *names);
int node_set_xattr(struct call *call, struct node *node, const char *name, const char *value,
		   size_t length, int flags);
int node_remove_xattr(struct call *call, struct node *node, const char *name);
/* The bits that what is made in the directory must lack: the umask, unless it has a default ACL. */
int node_creation_mask(struct call *call, struct node *directory, mode_t umask);

struct open_file;

/* `file` is that of an ftruncate(), or NULL. */
int node_setattr(struct call *call, struct node *node, struct open_file *file,
		 const struct attribute_change *change, struct attributes *out);
