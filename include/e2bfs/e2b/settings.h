/* Which account to use and where its servers are, by the rules of E2B's own tools.
 * Threads: read-only once read. */
#pragma once

#include <e2bfs/base/call.h>

#define ENVD_PORT 49983
#define INTERPRETER_PORT 49999

struct settings {
	char *key;
	const char *key_origin; /* Where the key came from, for a sentence. */
	char *domain;
	char *api_url;     /* Without a final slash. */
	char *sandbox_url; /* Likewise, or NULL. */
	bool debug;
};

/* Reads the E2B_* variables, and the config file if they hold no key. -ENOKEY if there is none.
 * The caller frees *settings in any case. */
int settings_read(struct call *call, struct settings *settings);
void settings_free(struct settings *settings);

/* The URL of a sandbox's port, which the caller owns. A NULL domain is the configured one. */
char *settings_port_url(const struct settings *settings, const char *sandbox_id, const char *domain,
			unsigned port);

/* The one for a browser, which sends no header to name the sandbox. */
char *public_port_url(const char *sandbox_id, const char *domain, unsigned port);

/* Whether text is safe as a host name, or as one label of it, a path segment and a file name. */
bool is_domain(const char *text);
bool is_sandbox_id(const char *text);
