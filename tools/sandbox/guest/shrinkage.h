/* Cuts a download whose file has become too short for it. libmicrohttpd would go on calling
 * sendfile() for ever; envd closes the connection.
 * Threads: call from any thread. */
#pragma once

#include <sys/types.h>

#include <e2bfs/base/thread.h>

struct shrinkage;

/* Shuts the socket down if the file gets smaller than `size`. Both stay open until forgotten. */
struct shrinkage *shrinkage_watch(struct workers *workers, int file, off_t size, int socket);
/* Accepts NULL. */
void shrinkage_forget(struct shrinkage *shrinkage);
