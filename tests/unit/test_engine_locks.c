/* The engine's locks, and the changes that rest on them. */
#include "engine_fixture.h"

#include <sys/file.h>

#define HOLDER 1
#define LARGE (3 << 20)

static int take(struct call *call, struct open_file *file, uint64_t holder,
		enum lock_strength strength)
{
	return file_lock(call, file,
			 &(struct lock){ holder, true, MANNER_TRY, WHOLE_FILE(strength) });
}

static int lock(struct call *call, void *file)
{
	return take(call, file, HOLDER, STRENGTH_EXCLUSIVE);
}

static int lock_again(struct call *call, void *file)
{
	return take(call, file, HOLDER + 1, STRENGTH_EXCLUSIVE);
}

static int unlock(struct call *call, void *file)
{
	return file_unlock(call, file, &(struct unlock){ HOLDER, .ends = true }, true);
}

static bool sandbox_can_lock(void)
{
	AUTO_CLOSE int fd = open("f", O_RDONLY);

	return flock(fd, LOCK_EX | LOCK_NB) == 0;
}

static struct open_file *open_locked(enum lock_strength strength)
{
	put("f", "old");
	struct open_file *file = open_at(waiting(), "f", O_RDWR);
	assert_int_equal(take(waiting(), file, HOLDER, strength), 0);
	assert_false(sandbox_can_lock());
	return file;
}

static void an_unlock_follows_the_writes(void **state)
{
	put("log", "");
	struct open_file *file = open_locked(STRENGTH_EXCLUSIVE);
	struct open_file *log = open_at(waiting(), "log", O_WRONLY | O_APPEND);
	struct open_file *unclosed = open_at(waiting(), "unclosed", O_WRONLY | O_CREAT);
	struct trap *part = trap_set(REQUEST_STAGE, "", BEFORE_SERVING);

	write_at(deferred(), file, 0, "new");
	assert_int_equal(file_write(deferred(), log, "line", 4, 0, true), 0);
	write_at(deferred(), unclosed, 0, memset(kept(xcalloc(LARGE + 1, 1)), 'x', LARGE));
	trap_await(part);

	/* It goes on when its caller has left. */
	struct task *unlocker = task_start(unlock, file);
	assert_false(task_ends_by_itself(unlocker));
	while (!streq(text_in("log"), "line") && call_sleep(waiting(), 0.01) == 0)
		continue;
	task_interrupt(unlocker);
	assert_int_equal(task_finish(unlocker), -ECANCELED);
	assert_false(sandbox_can_lock());

	trap_open(part);
	assert_int_equal(lock_again(waiting(), file), 0);
	assert_string_equal(text_in("f"), "new");
	assert_string_equal(text_in("log"), "line");
	assert_int_equal(stat_of("unclosed").st_size, LARGE);
}

static void an_unlock_leaves_the_new_content_of_others_unfinished(void **state)
{
	put("theirs", "whole");
	struct open_file *file = open_locked(STRENGTH_EXCLUSIVE);

	write_at(stranger(), open_at(stranger(), "theirs", O_WRONLY | O_TRUNC), 0, "ha");
	assert_int_equal(unlock(waiting(), file), 0);
	assert_string_equal(text_in("theirs"), "whole");
}

static void a_lock_does_not_overtake_an_unlock(void **state)
{
	struct open_file *file = open_locked(STRENGTH_EXCLUSIVE);
	struct trap *trap = trap_set(REQUEST_CHANGE, "", BEFORE_SERVING);

	file_unlock(waiting(), file, &(struct unlock){ HOLDER, .ends = true }, false);
	trap_await(trap);
	struct task *locker = task_start(lock_again, file);
	assert_false(task_ends_by_itself(locker));
	trap_open(trap);
	assert_int_equal(task_finish(locker), 0);
	assert_false(sandbox_can_lock());
}

static void a_lock_whose_reply_is_lost_is_held_once(void **state)
{
	struct trap *trap = trap_with_fate(REQUEST_LOCK, "", FATE_REPLY_LOST);
	struct open_file *file = open_locked(STRENGTH_EXCLUSIVE);

	trap_await(trap);
	assert_int_equal(unlock(waiting(), file), 0);
	assert_true(sandbox_can_lock());
}

static void a_lock_that_is_granted_after_its_caller_has_left_goes(void **state)
{
	put("f", "");
	struct open_file *file = open_at(waiting(), "f", O_RDONLY);
	struct trap *trap = trap_to_lose_reply(REQUEST_LOCK, "");
	struct task *locker = task_start(lock, file);

	trap_await(trap);
	task_interrupt(locker);
	trap_open(trap);
	assert_int_equal(task_finish(locker), -ECANCELED);
	assert_false(sandbox_can_lock());
	assert_int_equal(unlock(waiting(), file), 0);
	assert_true(sandbox_can_lock());
}

static void a_reader_goes_on_with_what_the_last_holder_left(void **state)
{
	put("f", "first second");
	struct open_file *file = open_at(waiting(), "f", O_RDONLY);

	assert_string_equal(read_at(file, 0, 6), "first ");
	shell("touch -r f time; printf 'FIRST SECOND' >f; touch -r time f");
	assert_int_equal(take(waiting(), file, HOLDER, STRENGTH_SHARED), 0);
	assert_string_equal(read_at(file, 6, 100), "SECOND");
}

static void a_lock_is_on_the_file_that_had_the_name_at_the_open(void **state)
{
	put("f", "old");
	shown_in("");
	shell("printf new >new; mv new f");
	struct open_file *file = open_at(deferred(), "f", O_RDONLY);
	assert_int_equal(lock(deferred(), file), 0);
	assert_false(sandbox_can_lock());
	assert_string_equal(read_at(file, 0, 100), "new");
}

static void a_write_that_is_on_its_way_when_the_lease_ends_is_refused(void **state)
{
	struct open_file *file = open_locked(STRENGTH_EXCLUSIVE);
	struct trap *trap = trap_set(REQUEST_CHANGE, "", BEFORE_SERVING);

	write_at(deferred(), file, 0, "new");
	assert_int_equal(file_flush(deferred(), file), 0);
	trap_await(trap);
	for (int second = 0; second <= LOCK_LEASE + 1; second++)
		near_guest_tick(guest, second);
	assert_true(sandbox_can_lock());
	trap_open(trap);

	assert_int_equal(file_sync(waiting(), file), -ENOLCK);
	assert_string_equal(text_in("f"), "old");
}

static void a_lost_lock_stops_its_holder_and_nobody_else(void **state)
{
	shell("printf old >guarded; printf old >unrelated; touch journal");
	struct open_file *file = open_locked(STRENGTH_EXCLUSIVE);

	near_guest_restart(guest);
	assert_int_equal(save(waiting(), "guarded", O_TRUNC, "new"), -ENOLCK);
	assert_int_equal(remove_name(waiting(), "journal"), -ENOLCK);
	assert_int_equal(save(stranger(), "unrelated", O_TRUNC, "new"), 0);
	assert_string_equal(text_in("guarded"), "old");
	assert_string_equal(shown_in(""), "f guarded journal unrelated ");

	/* A lock of the new era does not make up for it. */
	struct open_file *other = open_at(waiting(), "unrelated", O_RDONLY);
	assert_int_equal(lock_again(waiting(), other), 0);
	assert_int_equal(save(waiting(), "guarded", O_TRUNC, "new"), -ENOLCK);
	assert_int_equal(lock(waiting(), file), -ENOLCK);

	assert_int_equal(unlock(waiting(), file), -ENOLCK);
	assert_int_equal(save(waiting(), "guarded", O_TRUNC, "new"), 0);
	assert_string_equal(text_in("guarded"), "new");
}

static void a_lost_shared_lock_stops_only_writes_to_its_file(void **state)
{
	struct open_file *file = open_locked(STRENGTH_SHARED);

	near_guest_restart(guest);
	assert_int_equal(save(waiting(), "other", O_CREAT, "new"), 0);
	write_at(waiting(), file, 0, "new");
	assert_int_equal(file_flush(waiting(), file), -ENOLCK);
	assert_string_equal(text_in("f"), "old");
}

static void an_unlock_tells_of_a_loss_that_was_not_known(void **state)
{
	struct open_file *file = open_locked(STRENGTH_SHARED);

	near_guest_restart(guest);
	assert_int_equal(unlock(waiting(), file), -ENOLCK);
}

static void a_holder_that_does_nothing_keeps_its_lease(void **state)
{
	struct trap *renewal = trap_to_watch(REQUEST_LOCK_ERA, "", AFTER_SERVING);
	struct open_file *file = open_locked(STRENGTH_SHARED);

	trap_await(renewal);
	assert_int_equal(unlock(waiting(), file), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ENGINE_TEST(an_unlock_follows_the_writes),
		ENGINE_TEST(an_unlock_leaves_the_new_content_of_others_unfinished),
		ENGINE_TEST(a_lock_does_not_overtake_an_unlock),
		ENGINE_TEST(a_lock_whose_reply_is_lost_is_held_once),
		ENGINE_TEST(a_lock_that_is_granted_after_its_caller_has_left_goes),
		ENGINE_TEST(a_reader_goes_on_with_what_the_last_holder_left),
		ENGINE_TEST(a_lock_is_on_the_file_that_had_the_name_at_the_open),
		ENGINE_TEST(a_write_that_is_on_its_way_when_the_lease_ends_is_refused),
		ENGINE_TEST(a_lost_lock_stops_its_holder_and_nobody_else),
		ENGINE_TEST(a_lost_shared_lock_stops_only_writes_to_its_file),
		ENGINE_TEST(an_unlock_tells_of_a_loss_that_was_not_known),
		ENGINE_TEST(a_holder_that_does_nothing_keeps_its_lease),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
