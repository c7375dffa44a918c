/* What the kernel layer knows of a path: an item, and the operations of its kind.
 *
 * Operations return 0 or a negative errno, and may block as long as call_check() allows. Any may
 * be NULL: changes then fail with EPERM. An item or handle that an operation gives out carries a
 * reference, which the receiver must drop or release.
 *
 * Threads: operations run on any thread, many at once, with the kernel's usual exclusion only. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <e2bfs/base/buf.h>
#include <e2bfs/base/call.h>
#include <e2bfs/files/attributes.h>
#include <e2bfs/files/lock.h>

struct link;

/* A value. Two items are one inode if all three fields agree, so a single object can stand behind
 * a directory and all of its fixed files. */
struct item {
	const struct item_ops *ops;
	void *object;
	unsigned tag;
};

struct entry {
	struct item item;
	struct attributes attributes;
	bool permanent; /* The name means this item for as long as its directory lasts. */
};

/* A directory's names, without "." and "..". Zero is an empty listing. */
struct listing {
	struct buf records;
};

void listing_add(struct listing *listing, const char *name, ino_t inode, mode_t type);
void listing_free(struct listing *listing);

struct listed_name {
	const char *name; /* Borrowed from the listing. */
	ino_t inode;
	mode_t type;
};

/* Reads the name at *position, which is 0 for the first, and advances it. False at the end. */
bool listing_next(const struct listing *listing, size_t *position, struct listed_name *out);

/* An open file. Each kind embeds this in a structure of its own. */
struct handle {
	const struct handle_ops *ops;
	bool direct;     /* Bypass the page cache, and ignore the size. */
	bool keep_cache; /* Pages cached before this open are still good. */
	/* Optional. An exiting process waits for its flush only while bytes move on this link. */
	struct link *link;
};

struct handle_ops {
	/* Short only at the end of the file, unless the handle is direct. A direct read that has
	 * nothing yet may return -EWOULDBLOCK: it is then parked, holding no thread, and is made
	 * again after mount_wake() for the item's object. */
	ssize_t (*read)(struct call *call, struct handle *handle, char *buffer, size_t size,
			off_t offset);
	/* All or nothing. `append` tells whether the descriptor has O_APPEND at this moment. */
	int (*write)(struct call *call, struct handle *handle, const char *bytes, size_t size,
		     off_t offset, bool append);
	/* With these two in the place of write(), a direct handle is a stream, like a socket: it
	 * has no position, and obeys O_NONBLOCK. send() returns a count, or -EWOULDBLOCK if it may
	 * not wait. poll() gives poll(2)'s events, and is asked again after mount_wake(). */
	ssize_t (*send)(struct call *call, struct handle *handle, const char *bytes, size_t size,
			bool wait);
	unsigned (*poll)(struct handle *handle);
	/* In the place of the item's, when the kernel asks on behalf of this handle. */
	int (*getattr)(struct call *call, struct handle *handle, struct attributes *out);
	/* SEEK_HOLE, or else SEEK_DATA. NULL for a file that has no holes. */
	off_t (*seek)(struct call *call, struct handle *handle, off_t offset, bool for_hole);
	/* Every close(2), of any copy of the descriptor. NULL is success, as for sync. */
	int (*flush)(struct call *call, struct handle *handle);
	int (*sync)(struct call *call, struct handle *handle);
	int (*allocate)(struct call *call, struct handle *handle, int mode, off_t offset,
			off_t length);
	/* For a file whose locks hold beyond this mount: as file_lock() and file_unlock(). */
	int (*lock)(struct call *call, struct handle *handle, struct lock *lock);
	int (*unlock)(struct call *call, struct handle *handle, const struct unlock *unlock,
		      bool waits);
	/* Asked only of handles with the same operations. */
	ssize_t (*copy)(struct call *call, struct handle *from, off_t from_offset,
			struct handle *to, off_t to_offset, size_t length);
	/* Some time after the last close, which has not waited for it. Frees the handle. Required.
	 * A sentence left in the call is logged. If the mount ends before the close, the
	 * call is cancelled from the start. */
	void (*release)(struct call *call, struct handle *handle);
};

struct item_ops {
	/* NULL for objects that last as long as the mount. hold() is asked only of an item that is
	 * already held. Neither is called with a lock of the kernel layer's. */
	void (*hold)(struct item item);
	void (*drop)(struct item item);
	/* Others than the mounting user may use it, under allow_other. */
	bool shared;

	int (*getattr)(struct call *call, struct item item, struct attributes *out); /* Required. */
	/* The attributes as they were last known, valid for no time. It asks nobody. */
	void (*recall)(struct item item, struct attributes *out);
	/* `handle` is that of an ftruncate(), or NULL. */
	int (*setattr)(struct call *call, struct item item, struct handle *handle,
		       const struct attribute_change *change, struct attributes *out);
	/* With this, the item judges every access itself. Without, its mode does. */
	int (*access)(struct call *call, struct item item, int wanted);
	int (*readlink)(struct call *call, struct item item, struct buf *target);
	/* Flags are open(2)'s, O_TRUNC included. */
	int (*open)(struct call *call, struct item item, int flags, struct handle **out);
	int (*statfs)(struct call *call, struct item item, struct statvfs *out);

	/* As getxattr(2) and its kin. Each listed name is followed by a NUL. */
	int (*get_xattr)(struct call *call, struct item item, const char *name, struct buf *value);
	int (*list_xattrs)(struct call *call, struct item item, struct buf *names);
	int (*set_xattr)(struct call *call, struct item item, const char *name, const char *value,
			 size_t length, int flags);
	int (*remove_xattr)(struct call *call, struct item item, const char *name);

	int (*lookup)(struct call *call, struct item directory, const char *name,
		      struct entry *out);
	/* A lookup that fails rather than wait. It lets a listing carry attributes. */
	int (*peek)(struct item directory, const char *name, struct entry *out);
	int (*open_directory)(struct call *call, struct item directory);
	void (*close_directory)(struct item directory);
	int (*list)(struct call *call, struct item directory, struct listing *out);
	int (*sync_directory)(struct call *call, struct item directory);

	/* The bits that what is made in it must lack. NULL leaves it to the umask. */
	int (*creation_mask)(struct call *call, struct item directory, mode_t umask);
	int (*create)(struct call *call, struct item directory, const char *name, mode_t mode,
		      int flags, struct entry *out, struct handle **handle);
	/* mkdir, symlink and mknod. */
	int (*make)(struct call *call, struct item directory, const char *name,
		    const struct new_node *what, struct entry *out);
	int (*unlink)(struct call *call, struct item directory, const char *name);
	int (*rmdir)(struct call *call, struct item directory, const char *name);
	/* These two are asked only if the other item has the same function; else it is EXDEV. */
	int (*link)(struct call *call, struct item directory, const char *name,
		    struct item existing, struct entry *out);
	int (*rename)(struct call *call, struct item directory, const char *name,
		      struct item new_directory, const char *new_name, unsigned flags);
};

/* Both accept the zero item, which is none. item_hold() returns its argument. */
struct item item_hold(struct item item);
void item_drop(struct item item);

bool item_equal(struct item a, struct item b);
uint64_t item_hash(struct item item);
/* An inode number for an item that has none of its own. */
ino_t item_inode(struct item item);

/* Makes an entry, with a new reference, from an item and what its getattr says. */
int item_enter(struct call *call, struct item item, struct entry *out);
