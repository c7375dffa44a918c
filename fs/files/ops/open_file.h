/* An open file, as the operations share it. */
#pragma once

#include <e2bfs/files/open_file.h>

#include "../read/reader.h"
#include "../write/draft.h"

struct open_file {
	struct node *node;     /* Held, and pinned. */
	struct reader *reader; /* NULL unless it may read. */
	struct draft *draft;   /* NULL unless it may write. */
	pid_t opener;          /* A thread. */
	bool direct, appends;
	bool authored; /* It has changed the content, so its close has something to deliver. */
};

static inline void file_note_author(struct open_file *file)
{
	file->draft->authors += !file->authored && !file->appends;
	file->authored = true;
}
