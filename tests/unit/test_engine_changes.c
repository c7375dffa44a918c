/* The engine's changes, when requests are lost, late or refused. */
#include "engine_fixture.h"

#define LARGE (3 << 20)

static const char *failures;

static int sync_all(void)
{
	struct buf lines = { 0 };

	int r = files_sync(deferred(), files, &lines);
	failures = kept(buf_take(&lines));
	return r;
}

static int sync_as_task(struct call *call, void *context)
{
	return files_sync(call, files, NULL);
}

static char *large_text(char filler)
{
	return memset(kept(xcalloc(LARGE + 1, 1)), filler, LARGE);
}

static void a_change_is_applied_once_whatever_is_lost(void **state)
{
	for (enum fate fate = FATE_REQUEST_LOST; fate <= FATE_REPLY_LOST; fate++) {
		const char *name = kept(xasprintf("moved%d", fate));
		struct trap *trap = trap_with_fate(REQUEST_CHANGE, "fresh", fate);

		assert_int_equal(save(waiting(), "fresh", O_CREAT | O_EXCL, "a"), 0);
		trap_await(trap);
		trap = trap_with_fate(REQUEST_CHANGE, name, fate);
		assert_int_equal(rename_name(waiting(), "fresh", name), 0);
		trap_await(trap);

		struct open_file *log = open_at(waiting(), name, O_WRONLY | O_APPEND);
		assert_int_equal(sync_all(), 0);
		trap = trap_with_fate(REQUEST_CHANGE, name, fate);
		assert_int_equal(file_write(waiting(), log, "b", 1, 0, true), 0);
		assert_int_equal(close_file(waiting(), log), 0);
		trap_await(trap);
		assert_string_equal(text_in(name), "ab");
	}
	assert_string_equal(shown_in(""), names_in("."));
}

static void a_reply_that_dies_with_the_guest_doubles_nothing(void **state)
{
	put("log", "a");
	put("first", "1");
	shown_in("");
	struct trap *trap = trap_to_lose_reply(REQUEST_CHANGE, "second");
	assert_int_equal(save(deferred(), "log", O_APPEND, "b"), 0);
	assert_int_equal(rename_name(deferred(), "first", "second"), 0);
	trap_await(trap);

	put("first", "another");
	near_guest_restart(guest);
	trap_open(trap);
	assert_int_equal(sync_all(), 0);
	assert_string_equal(text_in("log"), "ab");
	assert_string_equal(text_in("second"), "1");
	assert_string_equal(text_in("first"), "another");
	assert_int_equal(shown_at("log").st_size, 2);
}

static void a_flight_that_overtakes_another_waits_for_it(void **state)
{
	struct trap *first = trap_set(REQUEST_CHANGE, "draft", BEFORE_SERVING);
	struct trap *second = trap_to_watch(REQUEST_CHANGE, "final", BEFORE_SERVING);

	assert_int_equal(save(deferred(), "draft", O_CREAT, "text"), 0);
	trap_await(first);
	assert_int_equal(rename_name(deferred(), "draft", "final"), 0);
	trap_await(second);

	struct task *barrier = task_start(sync_as_task, NULL);
	assert_false(task_ends_by_itself(barrier));
	assert_string_equal(names_in("."), "");
	trap_open(first);
	assert_int_equal(task_finish(barrier), 0);
	assert_string_equal(names_in("."), "final ");
}

static void answers_out_of_order_leave_the_last_state(void **state)
{
	struct trap *first = trap_set(REQUEST_CHANGE, "name", AFTER_SERVING);

	assert_int_equal(save(deferred(), "name", O_CREAT, "short"), 0);
	trap_await(first);
	struct trap *second = trap_to_watch(REQUEST_CHANGE, "name", AFTER_SERVING);
	assert_int_equal(save(deferred(), "name", O_TRUNC, "much longer"), 0);
	trap_await(second);

	struct task *barrier = task_start(sync_as_task, NULL);
	assert_false(task_ends_by_itself(barrier));
	trap_open(first);
	assert_int_equal(task_finish(barrier), 0);
	assert_int_equal(shown_at("name").st_size, strlen("much longer"));
	assert_string_equal(read_at(open_at(waiting(), "name", O_RDONLY), 0, 100), "much longer");
}

/* Sends off a file that is going to fail, and holds its flight. */
static struct trap *save_in_vain(void)
{
	shown_in("");
	put("taken", "theirs");
	struct trap *trap = trap_set(REQUEST_CHANGE, "taken", BEFORE_SERVING);
	assert_int_equal(save(deferred(), "taken", O_CREAT | O_EXCL, "ours"), 0);
	trap_await(trap);
	return trap;
}

static void flights_behind_a_failure_are_sent_again(void **state)
{
	put("log", "");
	struct trap *failing = save_in_vain();
	struct trap *second = trap_to_watch(REQUEST_CHANGE, "second", BEFORE_SERVING);
	struct trap *third = trap_to_watch(REQUEST_CHANGE, "third", BEFORE_SERVING);

	assert_int_equal(make_directory(deferred(), "second"), 0);
	trap_await(second);
	assert_int_equal(save(deferred(), "log", O_APPEND, "once"), 0);
	assert_int_equal(make_directory(deferred(), "third"), 0);
	trap_await(third);
	trap_open(failing);

	assert_int_equal(sync_all(), -EEXIST);
	assert_true(strstr(failures, "taken") && !strchr(failures, '\n')[1]);
	assert_int_equal(sync_all(), 0);
	assert_string_equal(names_in("."), "log second taken third ");
	assert_string_equal(shown_in(""), names_in("."));
	assert_string_equal(text_in("log"), "once");
	assert_string_equal(read_at(open_at(waiting(), "taken", O_RDONLY), 0, 100), "theirs");
}

static void nothing_is_destroyed_behind_a_failure(void **state)
{
	shell("printf 1 >removed; printf 2 >renamed; printf 3 >rewritten");
	struct trap *failing = save_in_vain();
	struct trap *behind = trap_to_watch(REQUEST_CHANGE, "removed", BEFORE_SERVING);

	assert_int_equal(remove_name(deferred(), "removed"), 0);
	trap_await(behind);
	assert_int_equal(save(deferred(), "rewritten", O_TRUNC, "other"), 0);
	assert_int_equal(rename_name(deferred(), "renamed", "rewritten"), 0);
	trap_open(failing);

	assert_int_equal(sync_all(), -EEXIST);
	assert_non_null(strstr(failures, "removed: not tried"));
	assert_string_equal(names_in("."), "removed renamed rewritten taken ");
	assert_string_equal(text_in("rewritten"), "3");
	assert_string_equal(shown_in(""), names_in("."));
	assert_string_equal(read_at(open_at(waiting(), "rewritten", O_RDONLY), 0, 100), "3");
	assert_string_equal(read_at(open_at(waiting(), "renamed", O_RDONLY), 0, 100), "2");
}

static void destruction_is_refused_until_the_failure_is_reported(void **state)
{
	shell("touch ours theirs");
	trap_open(save_in_vain());
	/* Its answer comes after the failure's. */
	assert_int_equal(remove_name(stranger(), "theirs"), 0);

	assert_int_equal(remove_name(deferred(), "ours"), -EEXIST);
	assert_int_equal(sync_all(), -EEXIST);
	assert_int_equal(remove_name(deferred(), "ours"), 0);
	assert_int_equal(sync_all(), 0);
	assert_string_equal(names_in("."), "taken ");
}

static void a_refused_rename_puts_the_names_back(void **state)
{
	shell("printf 1 >file");
	shown_in("");
	shell("mkdir target");
	assert_int_equal(rename_name(waiting(), "file", "target"), -EISDIR);
	assert_string_equal(shown_in(""), "file target ");
	assert_true(S_ISDIR(shown_at("target").st_mode));
}

static int rename_over_saved(struct call *call, void *root)
{
	return node_rename(call, root, "vanished", root, "saved", 0);
}

static void a_save_outlasts_a_refused_rename_over_it(void **state)
{
	shell("touch vanished; printf old >saved");
	shown_in("");
	struct open_file *file = open_at(waiting(), "saved", O_WRONLY | O_TRUNC);
	write_at(waiting(), file, 0, "new");
	shell("rm vanished");

	struct trap *trap = trap_set(REQUEST_CHANGE, "vanished", BEFORE_SERVING);
	struct task *renaming = task_start(rename_over_saved, node_at(""));
	trap_await(trap);
	assert_int_equal(close_file(waiting(), file), 0);
	trap_open(trap);
	assert_int_equal(task_finish(renaming), -ENOENT);
	assert_int_equal(sync_all(), 0);
	assert_string_equal(text_in("saved"), "new");
}

static void new_content_waits_for_its_slowest_part(void **state)
{
	struct trap *first = trap_set(REQUEST_STAGE, "", BEFORE_SERVING);
	const char *text = large_text('n');

	put("f", "old");
	struct open_file *file = open_at(waiting(), "f", O_WRONLY | O_TRUNC);
	write_at(waiting(), file, 0, text);
	trap_await(first);
	trap_with_fate(REQUEST_STAGE, "", FATE_REPLY_LOST);
	write_at(waiting(), file, LARGE, "end");

	struct call *impatient = waiting();
	call_cancel(impatient);
	assert_int_equal(close_file(impatient, file), -ECANCELED);
	assert_string_equal(text_in("f"), "old");
	trap_open(first);
	assert_int_equal(sync_all(), 0);
	assert_true(streq(text_in("f"), kept(xasprintf("%send", text))));
	assert_string_equal(names_in("."), "f ");
}

static void a_write_follows_a_directory_that_moves_under_it(void **state)
{
	shell("mkdir d");
	struct trap *trap = trap_set(REQUEST_CHANGE, "inner", BEFORE_SERVING);
	assert_int_equal(save(deferred(), "d/inner", O_CREAT, "text"), 0);
	trap_await(trap);
	shell("mv d moved; mkdir d");
	trap_open(trap);

	assert_int_equal(sync_all(), 0);
	assert_string_equal(text_in("moved/inner"), "text");
	assert_string_equal(names_in("d"), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ENGINE_TEST(a_change_is_applied_once_whatever_is_lost),
		ENGINE_TEST(a_reply_that_dies_with_the_guest_doubles_nothing),
		ENGINE_TEST(a_flight_that_overtakes_another_waits_for_it),
		ENGINE_TEST(answers_out_of_order_leave_the_last_state),
		ENGINE_TEST(flights_behind_a_failure_are_sent_again),
		ENGINE_TEST(nothing_is_destroyed_behind_a_failure),
		ENGINE_TEST(destruction_is_refused_until_the_failure_is_reported),
		ENGINE_TEST(a_refused_rename_puts_the_names_back),
		ENGINE_TEST(a_save_outlasts_a_refused_rename_over_it),
		ENGINE_TEST(new_content_waits_for_its_slowest_part),
		ENGINE_TEST(a_write_follows_a_directory_that_moves_under_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
