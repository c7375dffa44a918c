/* Guessing which file some new content is a version of. A wrong guess costs a little time. */
#pragma once

#include "../cache/cache.h"

/* The node itself, or a file beside it as far as the cache knows, or NULL. It is not held. */
struct node *guess_predecessor(struct node *node);
