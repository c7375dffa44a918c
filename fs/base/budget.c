#include <e2bfs/base/budget.h>

#include <sys/param.h>

#include <e2bfs/base/thread.h>

/* An account may hold this many times what is free: three quarters of the budget, when alone. */
#define SHARE_OF_FREE 3

struct budget {
	pthread_mutex_t lock; /* Also guards the accounts. */
	struct budget_usage usage;
};

struct waiter {
	struct list link;
	pthread_cond_t turn;
};

struct budget *budget_new(size_t limit)
{
	struct budget *budget = NEW(struct budget);

	pthread_mutex_init(&budget->lock, NULL);
	budget->usage.limit = limit;
	return budget;
}

void budget_free(struct budget *budget)
{
	free(budget);
}

struct budget_usage budget_usage(struct budget *budget)
{
	LOCKED(&budget->lock);
	return budget->usage;
}

void budget_open(struct budget *budget, struct budget_account *account)
{
	*account = (struct budget_account){ .budget = budget };
	list_init(&account->waiters);
}

static bool take_if_room(struct budget_account *account, size_t bytes)
{
	struct budget_usage *usage = &account->budget->usage;
	size_t left = usage->limit - MIN(usage->used + bytes, usage->limit);

	if (account->held && (account->held + bytes) / SHARE_OF_FREE >= left)
		return false;
	account->held += bytes;
	usage->used += bytes;
	usage->peak = MAX(usage->peak, usage->used);
	return true;
}

static void wake_first(struct budget_account *account)
{
	struct waiter *first = LIST_FRONT(&account->waiters, struct waiter, link);

	if (first)
		pthread_cond_signal(&first->turn);
}

bool budget_try_take(struct budget_account *account, size_t bytes)
{
	LOCKED(&account->budget->lock);
	return list_empty(&account->waiters) && take_if_room(account, bytes);
}

int budget_take(struct call *call, struct budget_account *account, size_t bytes)
{
	struct waiter waiter = { .turn = PTHREAD_COND_INITIALIZER };
	int r = 0;

	LOCKED(&account->budget->lock);
	list_append(&account->waiters, &waiter.link);
	while (r == 0 && !(account->waiters.next == &waiter.link && take_if_room(account, bytes)))
		r = call_wait(call, &waiter.turn, &account->budget->lock);
	list_remove(&waiter.link);
	wake_first(account);
	return r;
}

void budget_give(struct budget_account *account, size_t bytes)
{
	LOCKED(&account->budget->lock);
	account->held -= bytes;
	account->budget->usage.used -= bytes;
	wake_first(account);
}

bool budget_is_tight(struct budget_account *account)
{
	LOCKED(&account->budget->lock);
	return !list_empty(&account->waiters);
}
