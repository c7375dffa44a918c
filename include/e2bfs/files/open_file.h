/* Open files in a sandbox. docs/semantics.md says when what is written arrives.
 * Threads: call from any thread, many at once, except that nothing may overlap the release. */
#pragma once

#include <e2bfs/files/lock.h>
#include <e2bfs/files/node.h>

struct opened {
	struct open_file *file; /* The caller releases it. */
	bool direct;            /* It must not use the kernel's page cache. */
	bool keep_cache;        /* What the kernel cached before is still good. */
};

int file_open(struct call *call, struct node *node, int flags, struct opened *out);
/* Unless it takes a lock, this costs no round trip: the file reaches the sandbox with its first
 * flush. `owner` may be NULL. */
int file_create(struct call *call, struct node *directory, const char *name, mode_t mode, int flags,
		const struct owner *owner, struct node_entry *entry, struct opened *out);

/* For the kernel's question before a read: -ESTALE if that would mix two versions of the file. */
int file_getattr(struct call *call, struct open_file *file, struct attributes *out);
/* SEEK_HOLE, or else SEEK_DATA. */
off_t file_seek(struct call *call, struct open_file *file, off_t offset, bool for_hole);
ssize_t file_read(struct call *call, struct open_file *file, char *buffer, size_t size,
		  off_t offset);
int file_write(struct call *call, struct open_file *file, const char *bytes, size_t size,
	       off_t offset, bool append);
int file_allocate(struct call *call, struct open_file *file, int mode, off_t offset, off_t length);
/* Inside the sandbox. May copy less than was asked. */
ssize_t file_copy(struct call *call, struct open_file *from, off_t from_offset,
		  struct open_file *to, off_t to_offset, size_t length);

/* -EWOULDBLOCK if somebody is in the way. Once it is granted, nothing is read from an older cache.
 * Whatever the result, the holder must be ended; after any other failure it may have the lock. No
 * end may overlap a lock of the same holder. */
int file_lock(struct call *call, struct open_file *file, struct lock *lock);
/* Through any open file of the node. The sandbox gets all earlier writes first, even if the call
 * gives up or never `waits`. -ENOLCK if the holder's locks had been lost. */
int file_unlock(struct call *call, struct open_file *file, const struct unlock *unlock, bool waits);

/* If the call gives up, the work goes on in the background. */
int file_flush(struct call *call, struct open_file *file);
int file_sync(struct call *call, struct open_file *file);
/* Never waits. Unless its program has `closed` it, new content is unfinished and is dropped. */
void file_release(struct open_file *file, bool closed);
