/* Paths as envd understands them. Threads: call from any thread. */
#pragma once

#include "http.h"

/* Starts relative paths, "" and "~" at the home of the request's account. The caller owns *path. */
int path_resolve(struct request *request, const char *given, char **path);

/* Folds ".", ".." and repeated slashes as text. The caller owns the result. */
char *path_join(const char *directory, const char *name);

/* The last component. The caller owns the result. */
char *path_name(const char *path);

/* Make what is missing, for the request's account. */
int path_make_directories(struct request *request, const char *path);
int path_make_parents(struct request *request, const char *path);
