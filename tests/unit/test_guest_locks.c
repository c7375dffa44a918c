/* The locks that e2bfs-guest holds. */
#include "guest_fixture.h"

#include <sys/file.h>

static struct lock_request request_for(uint64_t holder, bool is_flock, struct lock_range range)
{
	return (struct lock_request){ named("f"), holder, 0, is_flock, MANNER_TRY, range };
}

static int ask_lock(struct lock_request request, struct lock_reply *reply)
{
	struct buf arguments = { 0 };
	struct answer answer;

	wire_lock_request(WIRE_WRITER(&arguments), &request);
	int r = ask(REQUEST_LOCK, &arguments, "", &answer);
	if (r < 0)
		return r;

	struct wire reader = wire_reader(answer.head.data, answer.head.length);
	wire_lock_reply(&reader, reply);
	return wire_is_done(&reader) ? 0 : -EPROTO;
}

/* The era if it is granted, and else 0. */
static uint64_t take(struct lock_request request)
{
	struct lock_reply reply = { 0 };

	assert_int_equal(ask_lock(request, &reply), 0);
	return reply.obstacle.strength == STRENGTH_NONE ? reply.era : 0;
}

static void unlock(struct unlock what)
{
	assert_int_equal(apply((struct change){ CHANGE_UNLOCK, .unlock = what }, "").error, 0);
}

static bool sandbox_can_flock(void)
{
	AUTO_CLOSE int fd = open("f", O_RDONLY);

	return flock(fd, LOCK_EX | LOCK_NB) == 0;
}

static void holders_exclude_each_other_by_range(void **state)
{
	struct lock_request first =
		request_for(1, false, (struct lock_range){ STRENGTH_SHARED, 10, 29 });
	struct lock_request second =
		request_for(2, false, (struct lock_range){ STRENGTH_EXCLUSIVE, 0, 19 });
	struct lock_reply reply;

	put("f", "");
	assert_true(take(first));
	first.range.strength = STRENGTH_EXCLUSIVE;
	assert_true(take(first));
	assert_false(take(second));
	assert_true(sandbox_can_flock());

	second.manner = MANNER_TEST;
	assert_int_equal(ask_lock(second, &reply), 0);
	assert_int_equal(reply.obstacle.strength, STRENGTH_EXCLUSIVE);
	assert_int_equal(reply.obstacle.first, 10);
	assert_int_equal(reply.obstacle.last, 29);

	unlock((struct unlock){ 1, .range = { STRENGTH_NONE, 0, 19 } });
	second.manner = MANNER_TRY;
	assert_true(take(second));
	unlock((struct unlock){ 1, .ends = true });
	assert_true(near_guest_tick(guest, 0));
	unlock((struct unlock){ 2, .ends = true });
	assert_false(near_guest_tick(guest, 0));
}

static void *unlock_soon(void *fd)
{
	usleep(120000);
	flock(*(int *)fd, LOCK_UN);
	return NULL;
}

static void a_waiter_gets_the_lock(void **state)
{
	struct lock_request request = request_for(1, true, WHOLE_FILE(STRENGTH_EXCLUSIVE));
	AUTO_CLOSE int theirs = open("f", O_RDONLY | O_CREAT, 0444);
	pthread_t thread;

	flock(theirs, LOCK_SH);
	assert_false(take(request));
	assert_false(near_guest_tick(guest, 0));
	pthread_create(&thread, NULL, unlock_soon, &theirs);
	request.manner = MANNER_WAIT;
	while (!take(request))
		continue;
	pthread_join(thread, NULL);
	assert_false(sandbox_can_flock());
}

static int append_in(uint64_t era)
{
	struct test_batch batch = { .era = era };

	batch_add(&batch, (struct change){ CHANGE_APPEND, named("f") }, "x");
	assert_int_equal(batch_send(&batch), 1);
	return batch.outcomes[0].error;
}

static void silence_ends_an_era_but_a_pause_does_not(void **state)
{
	struct lock_request request = request_for(1, true, WHOLE_FILE(STRENGTH_EXCLUSIVE));

	put("f", "");
	request.era = take(request);
	assert_true(near_guest_tick(guest, 3600));
	assert_int_equal(append_in(request.era), 0);
	for (int second = 0; second <= LOCK_LEASE; second++)
		assert_true(near_guest_tick(guest, second));
	assert_false(near_guest_tick(guest, LOCK_LEASE + 1));

	assert_true(sandbox_can_flock());
	assert_int_equal(append_in(request.era), ENOLCK);
	assert_int_equal(ask_lock(request, &(struct lock_reply){ 0 }), -ENOLCK);
	assert_string_equal(text_in("f"), "x");
}

static void a_restart_ends_an_era(void **state)
{
	put("f", "");
	uint64_t era = take(request_for(1, true, WHOLE_FILE(STRENGTH_SHARED)));
	near_guest_restart(guest);
	assert_int_equal(append_in(era), ENOLCK);
	assert_int_equal(append_in(0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GUEST_TEST(holders_exclude_each_other_by_range),
		GUEST_TEST(a_waiter_gets_the_lock),
		GUEST_TEST(silence_ends_an_era_but_a_pause_does_not),
		GUEST_TEST(a_restart_ends_an_era),
	};

	return RUN_AS_EACH_USER(tests);
}
