/* Which files of a context a COPY takes, in the order in which they are hashed and packed.
 * Threads: a list belongs to one thread at a time. */
#pragma once

#include <sys/stat.h>

#include "context.h"
#include "ignore.h"

#define FILE_LIST_LIMIT 1000000

struct listed_file {
	char *path;   /* From the context's root, which is "". */
	char *target; /* Of a symbolic link. */
	mode_t mode;
	uint64_t size; /* 0 for a directory. */
	time_t modified;
	uint64_t checksum; /* Of the content that was hashed: see parcel.h. */
};

/* Zero is empty. */
struct file_list {
	struct listed_file *files;
	size_t count, capacity;
};

void file_list_free(struct file_list *list);

/* An empty result is -ENOENT, with a sentence. The caller frees *out in any case. */
int file_list_collect(struct call *call, const struct context *context,
		      const struct ignore_rules *rules, const char *source, struct file_list *out);
