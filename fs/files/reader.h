/* One open file's reads. A pass through a file gets one version of it, or ESTALE; growth is no new
 * version, and a read that starts over may see the new one. */
#pragma once

#include "cache.h"

struct reader;

/* `on_cached_pages`: the kernel may serve some of its reads from an earlier reader's pages. */
struct reader *reader_new(struct node *node, bool on_cached_pages);
/* Accepts NULL. */
void reader_free(struct reader *reader);

ssize_t reader_read(struct call *call, struct reader *reader, char *buffer, size_t size,
		    off_t offset);

/* As in /proc and /sys, where the size says nothing about the content. */
bool node_is_unsized(const struct node *node);
/* Whether some reader is in the middle of an earlier version of it. */
bool node_has_outdated_reader(const struct node *node);

/* Frees what idle readers hold. Returns whether any reader still holds something. */
bool readers_tick(struct files *files);
/* Visits those that are transferring. */
void readers_describe(struct files *files, const char *prefix, json_object *array);
size_t readers_count_busy(struct files *files);
size_t readers_cancel(struct files *files, const struct node *within);
