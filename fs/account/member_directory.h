/* A member's directory: its `state`, its connection, and the watch kept over its link.
 * Threads: call from any thread. */
#pragma once

#include "member.h"

/* `place` is as for sandbox_directory_new(). The member is gone until it is told otherwise. */
struct member *member_new(struct mount *mount, const char *id, const char *place);
/* Waits for its order, if it has one, and closes the sandbox. Nothing may be using it. */
void member_free(struct member *member);
