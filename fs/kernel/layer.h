/* What the parts of the kernel layer share. Fields are read-only while the mount serves. */
#pragma once

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>

#include <e2bfs/base/list.h>
#include <e2bfs/kernel/kernel.h>

struct kernel {
	struct mount *mount;
	struct fuse_session *session;
	struct inodes *inodes;
	struct claims *claims;
	struct parking *parking;
	struct pollers *pollers;
	struct pretence *pretence;
	struct replay *replay;
	atomic_bool parallel_lookups_unsaid; /* See handshake.c. */

	pthread_mutex_t lock; /* Guards the two lists. */
	struct list open_files, open_directories;
};

/* Asks an operation that an item or a handle may lack. */
#define ASK(ops, operation, otherwise, ...)                                                        \
	((ops)->operation ? (ops)->operation(__VA_ARGS__) : (otherwise))

struct handle *handle_of(const struct fuse_file_info *info);

/* Each fills in its share of the operations. */
void add_name_operations(struct fuse_lowlevel_ops *ops);
void add_file_operations(struct fuse_lowlevel_ops *ops);
void add_directory_operations(struct fuse_lowlevel_ops *ops);
void add_lock_operations(struct fuse_lowlevel_ops *ops);
void add_xattr_operations(struct fuse_lowlevel_ops *ops);

/* For what the kernel left open when the mount ended. An unmount may overtake the release of a
 * file that has been closed; after a signal, programs may still be writing. */
void release_all_files(struct kernel *kernel, bool unmounted);
void release_all_directories(struct kernel *kernel);
