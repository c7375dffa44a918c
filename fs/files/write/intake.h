/* Taking writes into a draft, no faster than they can leave. */
#pragma once

#include "draft.h"

/* Takes the lock itself, so that bytes are copied without it. */
int draft_write(struct call *call, struct draft *draft, const char *bytes, size_t size,
		off_t offset, bool append);
