/* The files that a COPY takes, in the order in which they are hashed and packed.
 * Threads: a list belongs to one thread at a time. */
#pragma once

#include <sys/stat.h>

#include "context.h"
#include "ignore.h"

#define FILE_LIST_LIMIT 1000000
/* Each level of a walk holds a descriptor, and some of a thread's small stack. */
#define DEPTH_LIMIT 256

struct listed_file {
	char *name;   /* In the archive, whose root is "". */
	char *path;   /* In the context, or NULL if that is the name. */
	char *target; /* Of a symbolic link. */
	mode_t mode;
	uint32_t order; /* In which it was added. */
	uint64_t size;  /* 0 for a directory. */
	time_t modified;
	uint64_t checksum; /* Of the content that was hashed: see parcel.h. */
};

static inline const char *listed_file_path(const struct listed_file *file)
{
	return file->path ?: file->name;
}

/* Zero is empty. */
struct file_list {
	struct listed_file *files;
	size_t count, capacity;
};

void file_list_free(struct file_list *list);

/* What a walk may see. All is borrowed. */
struct file_filter {
	const struct context *context;
	const struct ignore_rules *ignored;  /* From the context's root. */
	const struct ignore_rules *excluded; /* From where the walk begins. */
};

/* For each step of a walk. */
int walk_check(struct call *call, const char *path, unsigned depth);

/* Adds what is at `path`, which leads through no link, and all below it, under that name. */
int file_list_add_tree(struct call *call, const struct file_filter *filter, const char *path,
		       const char *name, struct file_list *list);

/* Sorts it. Of files with one name, the last to be added stays; *replaced, which is borrowed, is
 * then one such name, and else NULL. */
int file_list_finish(struct call *call, struct file_list *list, const char **replaced);

struct file_totals {
	size_t count; /* All but directories. */
	uint64_t size;
};

void file_totals_add(struct file_totals *totals, const struct file_list *list);
/* Like "2 files, 1.2 KiB". */
void buf_add_file_totals(struct buf *buf, const struct file_totals *totals);
