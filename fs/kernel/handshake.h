/* What e2bfs and the kernel agree on at the start. */
#pragma once

#include "layer.h"

void add_handshake(struct fuse_lowlevel_ops *ops);

/* Call it once the session is mounted, and before it is served. */
void prepare_handshake(struct kernel *kernel);
