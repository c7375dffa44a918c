#include "lock_table.h"

#include <fcntl.h>
#include <sys/param.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "descriptor.h"
#include "filesystem.h"
#include "locking.h"
#include "status.h"

struct holder {
	struct list link;
	uint64_t number;
	int fd;
	bool is_flock;
	bool was_granted;
};

/* A request that is taking a lock. */
struct attempt {
	struct list link;
	uint64_t holder;
	const struct call *call;
};

struct lock_table {
	pthread_mutex_t mutex;
	pthread_cond_t attempt_ended;
	struct list holders, attempts;
	uint64_t era;
	double last_silence, lease_used;
};

struct lock_table *lock_table_new(void)
{
	struct lock_table *table = NEW(struct lock_table);

	pthread_mutex_init(&table->mutex, NULL);
	pthread_cond_init(&table->attempt_ended, NULL);
	list_init(&table->holders);
	list_init(&table->attempts);
	table->era = random_u64() / 2 + 1;
	return table;
}

static void end_holder(struct holder *holder)
{
	/* Closing is not enough while an attempt shares the descriptor. */
	kernel_lock(holder->fd, holder->is_flock, WHOLE_FILE(STRENGTH_NONE));
	close(holder->fd);
	list_remove(&holder->link);
	free(holder);
}

static void end_era(struct lock_table *table)
{
	LIST_EACH(holder, &table->holders, struct holder, link)
		end_holder(holder);
	table->era++;
}

void lock_table_free(struct lock_table *table)
{
	end_era(table);
	free(table);
}

static struct holder *find_holder(const struct lock_table *table, uint64_t number)
{
	LIST_EACH(holder, &table->holders, struct holder, link)
		if (holder->number == number)
			return holder;
	return NULL;
}

static bool has_attempt(const struct lock_table *table, uint64_t holder, bool given_up)
{
	LIST_EACH(attempt, &table->attempts, struct attempt, link)
		if (attempt->holder == holder && (!given_up || attempt->call->cancelled))
			return true;
	return false;
}

static int check_era(struct call *call, const struct lock_table *table, uint64_t era)
{
	if (era && era != table->era)
		return fail(call, -ENOLCK,
			    "its writer's lock was lost, and others may have had it");
	return 0;
}

int lock_table_check_era(struct call *call, struct lock_table *table, uint64_t era)
{
	LOCKED(&table->mutex);
	return check_era(call, table, era);
}

/* A range is made exclusive only through a descriptor that can write, and a holder keeps its first.
 * But such a descriptor would keep a program from running. */
static int open_for_locks(const struct holdings *holdings, const struct lock_request *request)
{
	AUTO_FOUND(file);

	int r = find_to_read(holdings, &request->file, BIND_SAME, &file);
	if (r < 0)
		return r;
	if (request->manner == MANNER_TEST || !S_ISREG(file.status.mode) ||
	    (request->is_flock && !is_remote(file.fd)))
		return found_open(&file, O_RDONLY);

	int fd = -EACCES;
	if (request->range.strength == STRENGTH_EXCLUSIVE)
		fd = found_open(&file, O_RDWR);
	else if (!(file.status.mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
		fd = reopen(file.fd, O_RDWR);
	if (fd >= 0)
		return fd;
	if (request->range.strength == STRENGTH_EXCLUSIVE && !request->is_flock)
		return found_open(&file, O_WRONLY);
	return found_open(&file, O_RDONLY);
}

/* Gives a descriptor that shares the holder's locks, for the caller to close. */
static int join_holder(const struct holdings *holdings, const struct lock_request *request)
{
	struct lock_table *table = holdings->locks;
	AUTO_CLOSE int fd = -1;

	if (!find_holder(table, request->holder)) {
		UNLOCKED(&table->mutex);
		fd = open_for_locks(holdings, request);
	}

	struct holder *holder = find_holder(table, request->holder);
	if (!holder && (fd < 0 || request->manner == MANNER_TEST))
		return TAKE_FD(fd);
	if (!holder) {
		holder = NEW(struct holder);
		*holder = (struct holder){ .number = request->holder,
					   .fd = TAKE_FD(fd),
					   .is_flock = request->is_flock };
		list_append(&table->holders, &holder->link);
	}
	return duplicate(holder->fd);
}

static int try_lock(struct call *call, int fd, const struct lock_request *request,
		    struct lock_range *obstacle)
{
	int r;

	*obstacle = request->range;
	if (request->manner == MANNER_TEST)
		return kernel_lock_test(fd, obstacle);
	if (request->manner == MANNER_WAIT)
		r = kernel_lock_waiting(call, fd, request->is_flock, request->range,
					LONGEST_LOCK_WAIT);
	else
		r = kernel_lock(fd, request->is_flock, request->range);

	if (r == 0)
		obstacle->strength = STRENGTH_NONE;
	if (r == -EBADF)
		return fail(call, -ENOLCK,
			    "its earlier lock was taken while it could not be written");
	return r == -EWOULDBLOCK ? 0 : r;
}

static int attempt_lock(const struct holdings *holdings, struct call *call,
			const struct lock_request *request, struct lock_reply *reply,
			struct sight *sight)
{
	struct lock_table *table = holdings->locks;
	AUTO_CLOSE int fd = join_holder(holdings, request);
	int r = fd;

	if (fd >= 0) {
		UNLOCKED(&table->mutex);
		r = try_lock(call, fd, request, &reply->obstacle);
		if (r == 0 && reply->obstacle.strength == STRENGTH_NONE &&
		    sight_at(fd, "", sight) == 0)
			reply->sighting = sight->sighting;
	}
	if (reply->era != table->era)
		return -EAGAIN;

	struct holder *holder = find_holder(table, request->holder);
	if (holder && r == 0 && request->manner != MANNER_TEST)
		holder->was_granted |= reply->obstacle.strength == STRENGTH_NONE;
	return r;
}

int serve_lock(const struct holdings *holdings, struct errand *errand)
{
	struct lock_table *table = holdings->locks;
	struct lock_request request = { 0 };

	wire_lock_request(&errand->arguments, &request);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;

	LOCKED(&table->mutex);
	if (errand->call.cancelled)
		r = -EAGAIN;
	else
		r = check_era(&errand->call, table, request.era);
	if (r < 0)
		return r;

	struct attempt attempt = { .holder = request.holder, .call = &errand->call };
	struct lock_reply reply = { .era = table->era };
	struct sight sight;
	list_append(&table->attempts, &attempt.link);
	r = attempt_lock(holdings, &errand->call, &request, &reply, &sight);
	list_remove(&attempt.link);
	pthread_cond_broadcast(&table->attempt_ended);

	struct holder *holder = find_holder(table, request.holder);
	if (holder && !holder->was_granted && !has_attempt(table, request.holder, false))
		end_holder(holder);
	if (r == 0)
		wire_lock_reply(WIRE_WRITER(&errand->reply), &reply);
	return r;
}

int serve_lock_era(struct lock_table *table, struct errand *errand)
{
	LOCKED(&table->mutex);
	wire_u64(WIRE_WRITER(&errand->reply), &table->era);
	return errand_check_arguments(errand);
}

void lock_table_unlock(struct lock_table *table, const struct unlock *unlock)
{
	LOCKED(&table->mutex);
	while (has_attempt(table, unlock->holder, true))
		pthread_cond_wait(&table->attempt_ended, &table->mutex);

	struct holder *holder = find_holder(table, unlock->holder);
	if (holder && unlock->ends)
		end_holder(holder);
	else if (holder)
		kernel_lock(holder->fd, holder->is_flock, unlock->range);
}

bool lock_table_tick(struct lock_table *table, double silence)
{
	LOCKED(&table->mutex);
	/* A long gap between ticks is a pause of the sandbox, in which nobody could be heard. */
	table->lease_used += MIN(MAX(silence - table->last_silence, 0), 2 * HEARTBEAT_INTERVAL);
	table->lease_used = MIN(table->lease_used, silence);
	table->last_silence = silence;
	if (table->lease_used > LOCK_LEASE && !list_empty(&table->holders))
		end_era(table);
	return !list_empty(&table->holders);
}
