/* Serves the requests for files.
 * Threads: as for dispatch.h. */
#pragma once

#include "../errand.h"
#include "../premises.h"

struct guest_files;

/* Borrows the premises. The process must have a umask of 0, and ignore SIGIO. */
struct guest_files *guest_files_new(const struct premises *premises);
void guest_files_free(struct guest_files *files);

/* -EPROTO for a kind that is not its own. */
int guest_files_serve(struct guest_files *files, enum request_kind kind, struct errand *errand);

/* These are as dispatch_tick() and dispatch_goodbye(). */
bool guest_files_tick(struct guest_files *files, double silence);
void guest_files_goodbye(struct guest_files *files);
