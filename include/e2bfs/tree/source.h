/* What SOURCE on the command line stands for. Each kind lives in a file of its own, embeds a
 * struct source, and is listed in source.c.
 * Threads: open and close on the main thread, before and after the mount serves. */
#pragma once

#include <e2bfs/base/json.h>
#include <e2bfs/e2b/envd.h>
#include <e2bfs/item/mount.h>

struct source {
	/* A directory whose names join status.json and the like in the mount's root. Borrowed. Its
	 * lookup and list must never wait for the network. */
	struct item root;
	/* Optional: what /proc/mounts shows, if not SOURCE itself. No secret. */
	const char *name;

	/* Optional. Runs once the mount is there, and may print on standard output, which is still
	 * the user's. Until then, close() undoes what the opening did to the sandbox. */
	void (*mounted)(struct source *source);
	/* Optional. Adds members to status.json, on any thread. Never waits for the network.
	 * Connected sandboxes are there already: see sandbox_directory.h. */
	void (*describe)(struct source *source, json_object *status);
	/* Frees the source. All of its items have been dropped. */
	void (*close)(struct source *source);
};

/* Fails with a sentence, and leaves nothing behind, unless the source works. It may start threads.
 * The call has a short patience. */
typedef int source_opener(struct call *call, struct mount *mount, const char *text,
			  struct source **out);

/* Chooses the kind by the text. */
source_opener source_open;

source_opener local_source_open;   /* local, local:DIR */
source_opener direct_source_open;  /* http://..., https://... */
source_opener sandbox_source_open; /* SANDBOX_ID */
source_opener new_source_open;     /* new, new:TEMPLATE */
source_opener account_source_open; /* account, account:KEY=VALUE */

/* An envd at a known address. Of the configuration, only the URL, token and no_proxy count. */
int direct_source_new(struct call *call, struct mount *mount, const struct envd_config *address,
		      struct source **out);
/* Borrowed from a source that direct_source_new() has made. */
struct link *direct_source_link(struct source *source);
