/* The calls of envd's filesystem service, but for those that watch. */
#pragma once

#include "rpc.h"

/* Ends with an empty method. */
extern const struct rpc_method filesystem_methods[];

/* Fills in an EntryInfo. Returns 0, or -1 with errno set. */
int filesystem_describe(const struct request *request, const char *path, json_object *entry);
