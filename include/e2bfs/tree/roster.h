/* The sandboxes of a mount that are connected, for what concerns them all.
 * Threads: call from any thread. No lock is held during a visit. */
#pragma once

#include <e2bfs/base/json.h>
#include <e2bfs/base/list.h>
#include <e2bfs/files/sandbox.h>

struct roster_entry {
	struct sandbox *sandbox;
	const char *place; /* "" or like "sandboxes/ID/". */
	/* Adds to the sandbox's object in status.json, and to the array of jobs. */
	void (*describe)(struct roster_entry *entry, json_object *sandbox, json_object *jobs);

	/* Private. */
	struct list link;
	unsigned visitors;
	bool leaving;
};

struct roster *roster_new(void);
/* Accepts NULL. It must be empty. */
void roster_free(struct roster *roster);

/* The entry is borrowed until roster_remove(), which waits for its visitors to leave. */
void roster_add(struct roster *roster, struct roster_entry *entry);
void roster_remove(struct roster *roster, struct roster_entry *entry);

void roster_each(struct roster *roster, void (*visit)(void *context, struct roster_entry *entry),
		 void *context);
