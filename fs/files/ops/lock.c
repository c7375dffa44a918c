/* Taking locks in the sandbox, and keeping them. */
#include "../cache/address.h"
#include "../cache/freshness.h"
#include "../cache/lease.h"
#include "../cache/observe.h"
#include "../queue/holders.h"
#include "../read/content.h"
#include "names.h"
#include "open_file.h"
#include "status.h"
#include "unlock.h"

#define RENEWAL_INTERVAL (LOCK_LEASE / 8)

static void ask_era(struct files *files)
{
	struct call call = { .stop = &files->stopping };
	double asked = monotonic_now();
	AUTO_ANSWER answer = { 0 };
	uint64_t era = 0;

	if (files_ask(&call, files, &(struct question){ REQUEST_LOCK_ERA }, &answer) < 0)
		return;

	struct wire wire = wire_reader(answer.head.data, answer.head.length);
	wire_u64(&wire, &era);
	if (wire_is_done(&wire))
		holders_hear_era(files, era, asked);
}

static int rest(struct files *files)
{
	UNLOCKED(&files->lock);
	return call_sleep(&(struct call){ .stop = &files->stopping }, RENEWAL_INTERVAL);
}

static void renew_lease(void *context)
{
	struct files *files = context;

	LOCKED(&files->lock);
	while (rest(files) == 0 && holders_hold_any(files))
		ask_era(files);
	files->renewing = false;
}

/* The sandbox must have the file as its opener has left it, and no lock that was given up here. */
static int prepare(struct call *call, struct open_file *file)
{
	struct node *node = file->node;

	if (file->authored)
		draft_close(file->draft, true);
	int r = await_opening(call, node);
	if (r == 0)
		r = await_arrival(call, node);
	if (r == 0 && file->authored)
		r = draft_result(call, file->draft);
	if (r < 0)
		return r;
	return unlocks_await(call, node->files);
}

static int explain(struct call *call, const struct node *node, int error)
{
	if (error == -EINTR)
		return error;

	AUTO_FREE char *path = node_path(node);
	return fail(call, error, "cannot lock %s: %s", path, call_cause(call, error));
}

/* The sighting borrows from the answer. */
static int ask(struct call *call, struct node *node, const struct lock *lock, struct answer *answer,
	       struct lock_reply *reply)
{
	const struct holder *holder = holder_find(node->files, lock->holder);
	AUTO_ADDRESS address = address_of(node);
	struct question question = { .kind = REQUEST_LOCK };
	struct lock_request request = {
		.file = address.ref,
		.holder = lock->holder,
		.era = holder ? holder->era : 0,
		.is_flock = lock->is_flock,
		.manner = lock->manner,
		.range = lock->range,
	};

	wire_lock_request(WIRE_WRITER(&question.arguments), &request);
	int r = files_ask(call, node->files, &question, answer);
	buf_free(&question.arguments);
	if (r < 0)
		return r;

	struct wire wire = wire_reader(answer->head.data, answer->head.length);
	wire_lock_reply(&wire, reply);
	return channel_check(call, &wire);
}

/* An open that the cache has answered may have meant a file that has since taken the name. */
static int ask_for_open_file(struct call *call, struct node *node, const struct lock *lock,
			     struct answer *answer, struct lock_reply *reply)
{
	bool is_just_opened = !node->pin->sent && node_has_name(node);

	int r = ask(call, node, lock, answer, reply);
	if (r == -ESTALE && is_just_opened && node_has_name(node)) {
		node->pin->unbound = true;
		r = ask(call, node, lock, answer, reply);
	}
	if (answer->refused || r == 0)
		node->pin->unbound = false;
	return r;
}

static void note_grant(struct call *call, struct holder *holder, const struct lock *lock,
		       uint64_t era)
{
	struct files *files = holder->node->files;

	if (!holder->era) {
		holder->era = era;
		holder->granted = monotonic_now();
	}
	holder->may_hold = true;
	holder->was_exclusive |= lock->range.strength == STRENGTH_EXCLUSIVE;
	holder->writer = writer_of(call);
	if (!files->renewing)
		workers_run(files->workers, renew_lease, files);
	files->renewing = true;
}

/* Whoever had the lock before may have changed anything, and this file so that it does not show. */
static int start_afresh(struct call *call, struct node *node, const struct sighting *sighting,
			double asked)
{
	int r = 0;

	lock_was_taken(node->files);
	if (sighting->stamp) {
		observe_file(node, sighting, asked);
		/* It is from after the lock was granted, and so as good as a later answer. */
		vouch_for(&node->status_vouch, monotonic_now());
	}
	if (node->version.doubtful && !status_is_ahead(node))
		r = content_verify(call, node);
	node->version.pages_valid = node->version.pages_whole = false;
	/* The kernel's pages are dropped before the caller has the lock. */
	if (r == 0)
		note_pages_dropped(node, monotonic_now());
	readers_restart(node);
	return r;
}

static int try_lock(struct call *call, struct node *node, struct lock *lock)
{
	struct files *files = node->files;
	struct holder *holder = holder_find(files, lock->holder);
	struct lock_reply reply = { 0 };
	AUTO_ANSWER answer = { 0 };
	double asked = monotonic_now();

	if (holder && holder->lost)
		return lock_was_lost(call, node);

	int r = ask_for_open_file(call, node, lock, &answer, &reply);
	/* Nothing keeps the holder during a test. */
	if (r < 0 && lock->manner != MANNER_TEST && !answer.refused)
		holder->may_hold = true;
	if (r < 0)
		return explain(call, node, r);

	holders_hear_era(files, reply.era, asked);
	if (lock->manner == MANNER_TEST) {
		lock->range = reply.obstacle;
		return 0;
	}
	if (reply.obstacle.strength != STRENGTH_NONE)
		return -EWOULDBLOCK;
	note_grant(call, holder, lock, reply.era);
	return start_afresh(call, node, &reply.sighting, asked);
}

int file_lock(struct call *call, struct open_file *file, struct lock *lock)
{
	struct node *node = file->node;

	LOCKED(&node->files->lock);
	int r = prepare(call, file);
	if (r < 0)
		return r;

	/* It was removed before the sandbox ever had it. */
	if (node->state == NODE_REMOVED && !node_is_identified(node)) {
		lock->range.strength = STRENGTH_NONE;
		return 0;
	}

	if (lock->manner != MANNER_TEST && !holder_find(node->files, lock->holder))
		holder_add(node, lock->holder);
	do
		r = call_check(call) ?: try_lock(call, node, lock);
	while (r == -EWOULDBLOCK && lock->manner == MANNER_WAIT);
	return r;
}
