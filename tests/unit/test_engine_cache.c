/* What the engine shows and reads, when answers are overtaken. */
#include "unit.h"

#include "../../fs/files/cache/freshness.h"
#include "engine_fixture.h"

#define RANGE (64 << 10)
#define LARGE (8 << 20)

static void ignore_name(void *context, const char *name, ino_t inode, mode_t type)
{
}

static int list(struct call *call, void *directory)
{
	return node_list(call, directory, ignore_name, NULL);
}

static int ask_status(struct call *call, void *file)
{
	return file_getattr(call, file, &(struct attributes){ 0 });
}

static int set_mode(struct call *call, const char *path, mode_t mode)
{
	const struct attribute_change change = { .fields = SET_MODE, .mode = mode };

	return node_setattr(call, node_at(path), NULL, &change, &(struct attributes){ 0 });
}

static void a_listing_does_not_undo_the_changes_that_overtake_it(void **state)
{
	struct node *root = node_at("");

	/* These are known, though the directory's listing is not. */
	assert_int_equal(save(waiting(), "removed", O_CREAT, "1"), 0);
	assert_int_equal(save(waiting(), "renamed", O_CREAT, "2"), 0);
	assert_int_equal(save(waiting(), "changed", O_CREAT, "3"), 0);

	struct trap *trap = trap_set(REQUEST_LOOK, "", AFTER_SERVING);
	struct task *listing = task_start(list, root);
	trap_await(trap);
	assert_int_equal(rename_name(waiting(), "renamed", "removed"), 0);
	assert_int_equal(remove_name(waiting(), "removed"), 0);
	assert_int_equal(save(waiting(), "changed", O_APPEND, "33"), 0);
	assert_int_equal(set_mode(waiting(), "changed", 0600), 0);
	assert_int_equal(make_directory(waiting(), "made"), 0);
	trap_open(trap);
	assert_int_equal(task_finish(listing), 0);

	assert_string_equal(shown_in(""), "changed made ");
	assert_int_equal(shown_at("changed").st_size, 3);
	assert_int_equal(shown_at("changed").st_mode, S_IFREG | 0600);
}

static void a_directory_that_was_lost_comes_back_whole(void **state)
{
	struct node_entry top, inner, file;

	shell("mkdir -p top/inner other; touch top/inner/f top/inner/g");
	assert_int_equal(node_lookup(waiting(), node_at(""), "top", &top), 0);
	assert_int_equal(node_lookup(waiting(), top.node, "inner", &inner), 0);
	assert_int_equal(list(waiting(), inner.node), 0);
	assert_int_equal(node_lookup(waiting(), inner.node, "f", &file), 0);
	node_drop(inner.node);
	node_drop(top.node);

	shell("mv top other");
	assert_int_equal(node_remove(waiting(), node_at(""), "top", true), -ENOENT);
	assert_string_equal(shown_in(""), "other ");
	const char *names = shown_in("other/top/inner");
	node_drop(file.node);
	assert_string_equal(names, "f g ");
}

/* A sandbox can make one by moving what is known below a new directory, again and again. */
static void a_very_deep_tree_is_pruned_and_freed(void **state)
{
	LOCKED(&files->lock);
	struct node *node = cache_root(files);

	for (int depth = 0; depth < 200000; depth++)
		node = node_add(node, "deep", NODE_PRESENT, S_IFDIR);
	prune_stale(files);
	node_unlink(node_child(cache_root(files), "deep"), NODE_LOST);
	assert_in_range(cache_size(files), 0, 100);
}

static void a_listing_does_not_undo_the_changes_that_it_overtakes(void **state)
{
	shell("touch removed changed");
	shown_in("");

	struct trap *trap = trap_set(REQUEST_CHANGE, "", BEFORE_SERVING);
	assert_int_equal(remove_name(deferred(), "removed"), 0);
	assert_int_equal(set_mode(deferred(), "changed", 0600), 0);
	assert_int_equal(save(deferred(), "made", O_CREAT, "text"), 0);
	trap_await(trap);
	put("theirs", "");
	files_expire(files);

	for (int round = 0; round < 2; round++) {
		assert_string_equal(shown_in(""), "changed made theirs ");
		assert_int_equal(shown_at("changed").st_mode, S_IFREG | 0600);
		assert_int_equal(shown_at("made").st_size, 4);
		trap_open(trap);
		assert_int_equal(files_sync(deferred(), files, NULL), 0);
	}
}

static void an_answer_from_before_an_expiry_serves_nobody_after_it(void **state)
{
	struct node *root = node_at("");
	struct trap *trap = trap_set(REQUEST_LOOK, "", AFTER_SERVING);
	struct task *listing = task_start(list, root);

	trap_await(trap);
	put("late", "");
	files_expire(files);
	trap_open(trap);
	assert_int_equal(task_finish(listing), 0);
	assert_string_equal(shown_in(""), "late ");
}

static void an_older_status_does_not_replace_a_newer(void **state)
{
	struct attributes attributes;

	put("f", "one");
	struct open_file *file = open_at(waiting(), "f", O_RDONLY);
	assert_string_equal(read_at(file, 0, 100), "one");
	files_expire(files);

	struct trap *trap = trap_set(REQUEST_READ, "", AFTER_SERVING);
	struct task *older = task_start(ask_status, file);
	trap_await(trap);
	shell("printf ' two' >>f");
	assert_string_equal(read_at(file, 3, 100), " two");
	trap_open(trap);
	assert_int_equal(task_finish(older), 0);

	assert_int_equal(file_getattr(waiting(), file, &attributes), 0);
	assert_int_equal(attributes.stat.st_size, strlen("one two"));
	assert_string_equal(read_at(file, 3, 100), " two");
}

static void a_question_from_before_the_fingerprint_does_not_prove_growth(void **state)
{
	char rest[16];

	put("f", "at first");
	struct open_file *file = open_at(waiting(), "f", O_RDONLY);
	assert_int_equal(ask_status(waiting(), file), 0);
	/* A listing brings the new version, and no fingerprint. */
	put("f", "old");
	files_expire(files);
	assert_int_equal(list(waiting(), node_at("")), 0);
	files_expire(files);

	struct trap *trap = trap_set(REQUEST_READ, "", BEFORE_SERVING);
	struct task *early = task_start(ask_status, file);
	trap_await(trap);
	assert_string_equal(read_at(file, 0, 100), "old");
	put("f", "new and longer");
	trap_open(trap);
	task_finish(early);
	assert_int_equal(file_read(waiting(), file, rest, sizeof(rest), 3), -ESTALE);
}

static int read_first_byte(struct call *call, void *file)
{
	char byte = 0;
	ssize_t count = file_read(call, file, &byte, 1, 0);

	return count < 0 ? (int)count : byte;
}

static void a_read_that_a_write_overtakes_is_not_kept(void **state)
{
	put("f", "old");
	struct open_file *file = open_at(waiting(), "f", O_RDWR);
	struct trap *trap = trap_set(REQUEST_READ, "", AFTER_SERVING);
	struct task *reader = task_start(read_first_byte, file);

	trap_await(trap);
	write_at(waiting(), file, 0, "new");
	assert_int_equal(file_flush(waiting(), file), 0);
	trap_open(trap);
	assert_in_range(task_finish(reader), 'n', 'o');
	assert_string_equal(read_at(file, 0, 100), "new");
}

/* Reads a file of "a" from start to end, and has the command run between its first two ranges.
 * Returns the length, or the failure. */
static off_t read_across(const char *command)
{
	char *buffer = kept(xmalloc(RANGE));
	off_t offset = 0;
	ssize_t count;

	shell(kept(xasprintf(
		"head -c %d /dev/zero | tr '\\0' a >f; tr a b <f >other; touch -d '-1 min' f",
		LARGE)));
	struct open_file *file = open_at(waiting(), "f", O_RDONLY);
	while ((count = file_read(waiting(), file, buffer, RANGE, offset)) > 0) {
		assert_null(memchr(buffer, 'b', count));
		if (offset == 0)
			shell(command);
		offset += count;
	}
	return count < 0 ? count : offset;
}

static void a_rewrite_between_two_ranges_ends_the_pass(void **state)
{
	assert_int_equal(read_across("cat other >f"), -ESTALE);
}

static void so_does_one_that_keeps_the_time(void **state)
{
	assert_int_equal(read_across("touch -r f other; cp -p other f"), -ESTALE);
}

static void so_does_one_that_makes_the_file_longer(void **state)
{
	assert_int_equal(read_across("cat other other >f"), -ESTALE);
}

static void so_does_a_truncation(void **state)
{
	assert_int_equal(read_across("truncate -s 4M f"), -ESTALE);
}

static void growth_does_not(void **state)
{
	assert_int_equal(read_across("printf aaa >>f"), LARGE + 3);
}

static void nor_does_a_replacement(void **state)
{
	assert_int_equal(read_across("mv other f"), LARGE);
}

static void a_database_that_grows_after_its_open_gives_its_header(void **state)
{
	char header[8] = "";

	put("f", "count=1");
	struct open_file *file = open_at(waiting(), "f", O_RDWR);
	assert_int_equal(ask_status(waiting(), file), 0);
	put("f", "count=2, and a page more");
	assert_int_equal(file_read(waiting(), file, header, 7, 0), 7);
	assert_string_equal(header, "count=2");
}

static void a_new_guest_does_not_take_another_file_for_the_open_one(void **state)
{
	put("f", "old");
	struct open_file *file = open_at(waiting(), "f", O_RDWR);
	assert_string_equal(read_at(file, 0, 100), "old");
	near_guest_restart(guest);
	shell("mv f moved; printf theirs >f");

	write_at(waiting(), file, 0, "new");
	assert_int_equal(close_file(waiting(), file), 0);
	assert_string_equal(text_in("moved"), "new");
	assert_string_equal(text_in("f"), "theirs");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ENGINE_TEST(a_listing_does_not_undo_the_changes_that_overtake_it),
		ENGINE_TEST(a_listing_does_not_undo_the_changes_that_it_overtakes),
		ENGINE_TEST(a_directory_that_was_lost_comes_back_whole),
		ENGINE_TEST(a_very_deep_tree_is_pruned_and_freed),
		ENGINE_TEST(an_answer_from_before_an_expiry_serves_nobody_after_it),
		ENGINE_TEST(an_older_status_does_not_replace_a_newer),
		ENGINE_TEST(a_question_from_before_the_fingerprint_does_not_prove_growth),
		ENGINE_TEST(a_read_that_a_write_overtakes_is_not_kept),
		ENGINE_TEST(a_rewrite_between_two_ranges_ends_the_pass),
		ENGINE_TEST(so_does_one_that_keeps_the_time),
		ENGINE_TEST(so_does_one_that_makes_the_file_longer),
		ENGINE_TEST(so_does_a_truncation),
		ENGINE_TEST(growth_does_not),
		ENGINE_TEST(nor_does_a_replacement),
		ENGINE_TEST(a_database_that_grows_after_its_open_gives_its_header),
		ENGINE_TEST(a_new_guest_does_not_take_another_file_for_the_open_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
