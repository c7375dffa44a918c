/* The memory budget that all data buffers of a mount share.
 *
 * Buffers are charged to an account, such as one sandbox's uploads. An account may hold only a
 * multiple of what is still free, so a lone account gets most of the budget, busy ones get equal
 * shares, and one that is stalled can never starve the rest. An empty account is never refused.
 *
 * Threads: call from any thread. The budget's lock is taken last. */
#pragma once

#include <e2bfs/base/call.h>
#include <e2bfs/base/list.h>

struct budget;

struct budget_account {
	struct budget *budget;
	size_t held;
	struct list waiters;
};

struct budget_usage {
	size_t limit, used, peak;
};

struct budget *budget_new(size_t limit);
/* Accepts NULL. */
void budget_free(struct budget *budget);
struct budget_usage budget_usage(struct budget *budget);

/* An account needs no closing, but must be empty when it goes. */
void budget_open(struct budget *budget, struct budget_account *account);

/* Fails if there is no room, or if others wait for it. */
bool budget_try_take(struct budget_account *account, size_t bytes);
/* Waits its turn, first come first served. Fails only as call_check() does. */
int budget_take(struct call *call, struct budget_account *account, size_t bytes);
void budget_give(struct budget_account *account, size_t bytes);

/* Whether the account's buffers are wanted by somebody who waits. */
bool budget_is_tight(struct budget_account *account);
