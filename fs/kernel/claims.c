#include "claims.h"

#include <sys/param.h>

#include <e2bfs/base/table.h>
#include <e2bfs/base/thread.h>

#include "lock_ranges.h"

/* The last close of a file does not wait for its release. So for this many seconds after any close,
 * its locks may be as good as gone. */
#define RELEASE_DELAY 0.1
#define LONGEST_DEADLOCK 10

/* One owner's locks of one family on one inode. */
struct claim {
	struct table_slot slot;
	fuse_ino_t inode;
	uint64_t owner, holder;
	bool is_flock;
	pid_t process;
	const struct handle *handle; /* Of the last lock. Only compared. */
	struct lock_ranges ranges;
	double closed;
	unsigned users;
	bool ending;
};

struct wait {
	struct list link;
	uint64_t owner, awaited_owner;
};

struct claims {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct table by_inode;
	struct list waits;
	uint64_t holders;
};

#define EACH_CLAIM(claim, who)                                                                     \
	TABLE_EACH(claim, &(who)->claims->by_inode, hash_u64((who)->inode, 0), struct claim, slot)

struct claims *claims_new(void)
{
	struct claims *claims = NEW(struct claims);

	pthread_mutex_init(&claims->lock, NULL);
	pthread_cond_init(&claims->changed, NULL);
	list_init(&claims->waits);
	return claims;
}

void claims_free(struct claims *claims)
{
	table_free(&claims->by_inode);
	free(claims);
}

static bool is_rival(const struct claim *claim, const struct claimant *who)
{
	return claim->inode == who->inode && claim->is_flock == who->is_flock;
}

static struct claim *find_own(const struct claimant *who)
{
	EACH_CLAIM(claim, who)
		if (is_rival(claim, who) && claim->owner == who->owner && !claim->ending)
			return claim;
	return NULL;
}

static struct claim *add_claim(const struct claimant *who)
{
	struct claim *claim = NEW(struct claim);

	*claim = (struct claim){
		.inode = who->inode,
		.owner = who->owner,
		.holder = ++who->claims->holders,
		.is_flock = who->is_flock,
	};
	table_insert(&who->claims->by_inode, &claim->slot, hash_u64(who->inode, 0));
	return claim;
}

static int tell_unlock(const struct claimant *who, struct unlock unlock, bool waits)
{
	UNLOCKED(&who->claims->lock);
	return ASK(who->handle->ops, unlock, 0, who->call, who->handle, &unlock, waits);
}

static int ask_lock(const struct claimant *who, struct lock *lock)
{
	if (!who->handle->ops->lock)
		return 0;

	UNLOCKED(&who->claims->lock);
	return who->handle->ops->lock(who->call, who->handle, lock);
}

/* The last user of a claim that holds nothing ends it. */
static int leave(const struct claimant *who, struct claim *claim, bool waits)
{
	if (--claim->users || !lock_ranges_empty(&claim->ranges))
		return 0;

	claim->ending = true;
	int r = tell_unlock(who, (struct unlock){ claim->holder, .ends = true }, waits);
	table_remove(&who->claims->by_inode, &claim->slot);
	lock_ranges_free(&claim->ranges);
	free(claim);
	pthread_cond_broadcast(&who->claims->changed);
	return r;
}

static int weaken(const struct claimant *who, struct claim *claim, struct lock_range range,
		  bool waits)
{
	int r = 0;

	claim->users++;
	lock_ranges_set(&claim->ranges, range);
	if (claim->users > 1 || !lock_ranges_empty(&claim->ranges))
		r = tell_unlock(who, (struct unlock){ claim->holder, .range = range }, waits);
	pthread_cond_broadcast(&who->claims->changed);
	return leave(who, claim, waits) ?: r;
}

/* One that is ending counts, since its handle may be yet to hear of that. */
static const struct claim *find_obstacle(const struct claimant *who, struct lock_range range)
{
	EACH_CLAIM(claim, who) {
		if (!is_rival(claim, who))
			continue;
		if (claim->ending ||
		    (claim->owner != who->owner && lock_ranges_obstacle(&claim->ranges, range)))
			return claim;
	}
	return NULL;
}

static const struct wait *find_wait(const struct claims *claims, uint64_t owner)
{
	LIST_EACH(wait, &claims->waits, struct wait, link)
		if (wait->owner == owner)
			return wait;
	return NULL;
}

static bool would_deadlock(const struct claimant *who, uint64_t awaited_owner)
{
	for (int i = 0; i < LONGEST_DEADLOCK; i++) {
		const struct wait *wait = find_wait(who->claims, awaited_owner);
		if (!wait)
			return false;
		if (wait->awaited_owner == who->owner)
			return true;
		awaited_owner = wait->awaited_owner;
	}
	return false;
}

/* Waits until nobody here is in the way. Without `waits`, only for those who are leaving. */
static int await_way(const struct claimant *who, struct lock_range range, bool waits)
{
	struct claims *claims = who->claims;
	double asked = monotonic_now();
	int r = 0;

	for (const struct claim *obstacle; r == 0 && (obstacle = find_obstacle(who, range));) {
		struct wait wait = { .owner = who->owner, .awaited_owner = obstacle->owner };
		bool is_leaving = obstacle->ending ||
				  monotonic_now() < MIN(obstacle->closed, asked) + RELEASE_DELAY;

		if (!waits && !is_leaving)
			return -EWOULDBLOCK;
		list_init(&wait.link);
		if (waits && !who->is_flock && !obstacle->ending) {
			if (would_deadlock(who, obstacle->owner))
				return -EDEADLK;
			list_append(&claims->waits, &wait.link);
		}
		r = call_wait(who->call, &claims->changed, &claims->lock);
		list_remove(&wait.link);
	}
	return r;
}

int claims_test(const struct claimant *who, struct lock_range *range, pid_t *process)
{
	LOCKED(&who->claims->lock);

	int r = await_way(who, *range, false);
	if (r == -EWOULDBLOCK) {
		const struct claim *obstacle = find_obstacle(who, *range);
		*range = *lock_ranges_obstacle(&obstacle->ranges, *range);
		*process = obstacle->process;
		return 0;
	}

	const struct claim *own = find_own(who);
	struct lock lock = { own ? own->holder : 0, .manner = MANNER_TEST, .range = *range };
	*range = WHOLE_FILE(STRENGTH_NONE);
	*process = 0;
	if (r < 0 || !who->handle->ops->lock)
		return r;
	r = ask_lock(who, &lock);
	*range = lock.range;
	return r;
}

/* An attempt that has failed may have been granted all the same. */
static void take_back(const struct claimant *who, const struct claim *claim,
		      struct lock_range range)
{
	struct lock_range part;

	while (lock_ranges_lack(&claim->ranges, range, &part)) {
		tell_unlock(who, (struct unlock){ claim->holder, .range = part }, false);
		if (part.last == range.last)
			return;
		range.first = part.last + 1;
	}
}

/* Sharing a range that is in part exclusive is an unlock too, and must deliver as one does. */
static int deliver_before(const struct claimant *who, const struct claim *claim,
			  struct lock_range range)
{
	const struct lock_range *exclusive = lock_ranges_obstacle(&claim->ranges, range);

	if (range.strength != STRENGTH_SHARED || !exclusive || !who->handle->ops->unlock)
		return 0;
	return tell_unlock(who, (struct unlock){ claim->holder, .range = *exclusive }, true);
}

static int strengthen(const struct claimant *who, struct lock_range range, bool waits)
{
	int r = await_way(who, range, waits);
	if (r < 0)
		return r;

	struct claim *claim = find_own(who);
	if (!claim)
		claim = add_claim(who);

	struct lock lock = { claim->holder, who->is_flock, waits ? MANNER_WAIT : MANNER_TRY,
			     range };
	claim->users++;
	r = deliver_before(who, claim, range);
	if (r == 0)
		r = ask_lock(who, &lock);
	/* Nobody has judged between those who asked meanwhile. */
	if (r == 0 && lock.range.strength == STRENGTH_NONE)
		r = await_way(who, range, waits);
	if (r == 0) {
		lock_ranges_set(&claim->ranges, range);
		claim->handle = who->handle;
		claim->process = who->process;
		claim->closed = 0;
		pthread_cond_broadcast(&who->claims->changed);
	} else if (r != -EWOULDBLOCK && !lock_ranges_empty(&claim->ranges)) {
		take_back(who, claim, range);
	}
	leave(who, claim, false);
	return r < 0 ? r : 1;
}

int claims_set(const struct claimant *who, struct lock_range range, bool waits)
{
	LOCKED(&who->claims->lock);
	struct claim *claim = find_own(who);
	struct lock_range lack;

	if (!claim && range.strength == STRENGTH_NONE)
		return 0;
	if (claim && !lock_ranges_lack(&claim->ranges, range, &lack))
		return weaken(who, claim, range, true);

	/* flock lets go of a shared lock before it asks for an exclusive one. */
	int r = 0;
	if (claim && who->is_flock)
		r = weaken(who, claim, WHOLE_FILE(STRENGTH_NONE), true);
	if (r < 0)
		return r;
	return strengthen(who, range, waits);
}

bool claims_exist(const struct claimant *who)
{
	LOCKED(&who->claims->lock);
	return find_own(who);
}

int claims_close(const struct claimant *who)
{
	LOCKED(&who->claims->lock);
	struct claim *own = find_own(who);

	EACH_CLAIM(claim, who)
		if (claim->handle == who->handle)
			claim->closed = monotonic_now();
	if (!own)
		return 0;
	return weaken(who, own, WHOLE_FILE(STRENGTH_NONE), true);
}

static struct claim *find_of_handle(const struct claimant *who)
{
	EACH_CLAIM(claim, who)
		if (claim->handle == who->handle && !claim->ending)
			return claim;
	return NULL;
}

void claims_release(const struct claimant *who)
{
	LOCKED(&who->claims->lock);
	for (struct claim *claim; (claim = find_of_handle(who));) {
		claim->handle = NULL;
		weaken(who, claim, WHOLE_FILE(STRENGTH_NONE), false);
	}
}
