/* An open file, for the parts of the engine that work on one. */
#pragma once

#include <e2bfs/files/open_file.h>

#include "draft.h"

struct open_file {
	struct node *node;     /* Held. */
	struct reader *reader; /* NULL unless it is open for reading. */
	struct draft *draft;   /* Held. NULL unless it is open for writing, or was created. */
	bool appends, direct;
	/* It has had a hand in the content. Closing any other must not publish half a file. */
	bool authored;
};

void file_note_author(struct open_file *file);

/* Truncates or extends the file. `replace` allows emptying it to begin a replacement. */
int draft_resize(struct call *call, struct draft *draft, off_t size, bool replace);
