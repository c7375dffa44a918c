/* The calls of envd's filesystem service that watch a directory: as a stream, or by polling. */
#pragma once

#include "rpc.h"

/* Ends with an empty method. */
extern const struct rpc_method watch_methods[];
