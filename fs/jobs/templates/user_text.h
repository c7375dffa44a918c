/* Text files as people save them.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/base/buf.h>
#include <e2bfs/base/call.h>

#define USER_TEXT_LIMIT (1UL << 20)

/* Both add the text with plain newlines and no byte order mark; UTF-16 becomes UTF-8. `name` is for
 * sentences. */
int user_text_decode(struct call *call, const char *name, const char *bytes, size_t length,
		     struct buf *out);
int user_text_read(struct call *call, const char *name, int fd, struct buf *out);
