/* The sandbox's two accounts, and the server's own privileges.
 * Threads: prepare before starting any; then call from any. */
#pragma once

#include <e2bfs/base/call.h>

#include "settings.h"

struct account {
	const char *name;
	const char *home;
	uid_t id; /* Of the user and of its group. */
};

/* Makes the server root, as far as the sandbox has one, and limits what commands can inherit. */
int accounts_prepare(struct call *call, const struct settings *settings);

/* NULL for an unknown name. */
const struct account *account_by_name(const char *name);
const struct account *account_by_id(uid_t id);

/* Gives this thread the account's rights on files, or with NULL the server's own again. */
void account_limit_thread(const struct account *account);

/* For a child that still shares the server's memory. Returns 0, or -1 with errno set. */
int account_become(const struct account *account);
