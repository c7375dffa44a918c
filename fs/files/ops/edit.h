/* Changes to a file's content other than by writing. */
#pragma once

#include "open_file.h"

/* With `replace`, emptying the file starts on new content. */
int draft_resize(struct call *call, struct draft *draft, off_t size, bool replace);
