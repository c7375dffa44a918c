/* A file's X-Metadata-* values, kept in its extended attributes. */
#pragma once

#include <e2bfs/base/json.h>

/* Replaces the whole set. A filesystem without extended attributes keeps none. */
void metadata_store(int fd, json_object *metadata);

/* Gives the entry a "metadata" member, if the file has any. */
void metadata_describe(const char *path, json_object *entry);
