/* The calls of envd's process service. */
#pragma once

#include "rpc.h"

/* Ends with an empty method. */
extern const struct rpc_method process_methods[];
