/* The start of a file is fetched when it is opened. When small files are read one after another,
 * those that a walk would come to next are fetched with it. */
#pragma once

#include "content.h"

struct small_files *small_files_new(void);
void small_files_free(struct small_files *small_files);

/* The range is not held. The content must have none at its start. */
struct range *fetch_head(struct content *content);

/* A file's start was at hand. */
void note_head_used(struct node *node);

/* Fetches a small file that is about to be opened, while its name is being checked. */
void anticipate_open(struct node *node);
