/* What a change by this mount will make of a node, shown before the sandbox has confirmed it. */
#pragma once

#include "cache.h"

/* A node that this mount creates. It is not held. `owner` may be NULL. */
struct node *expect_new(struct node *directory, const char *name, enum node_state state,
			mode_t mode, const struct owner *owner);
/* What the sandbox must set to make it so. */
struct attribute_change expected_attributes(const struct node *node);

/* A directory gains or loses an entry; `subdirectories` is -1, 0 or 1. */
void expect_entries(struct node *directory, int subdirectories);
/* The bytes before `changed_from` stay as they are. */
void expect_content(struct node *node, off_t changed_from, off_t size);
void expect_attributes(struct node *node, const struct attribute_change *change);
