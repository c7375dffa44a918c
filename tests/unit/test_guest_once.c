/* Each change is applied once, and in order, whatever is repeated and wherever the guest dies. */
#include "guest_fixture.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <e2bfs/base/localfs.h>

static struct test_batch appending(const char *text)
{
	struct test_batch batch = { 0 };

	batch_add(&batch, (struct change){ CHANGE_APPEND, named("log") }, text);
	return batch;
}

static void *send_in_thread(void *batch)
{
	return batch_send(batch) == 1 ? batch : NULL;
}

static void a_repeat_gets_the_same_outcomes(void **state)
{
	struct test_batch batch = appending("a");

	put("log", "");
	batch_add(&batch, (struct change){ CHANGE_REMOVE, named("missing") }, "");
	batch_add(&batch, (struct change){ CHANGE_APPEND, named("log") }, "b");
	for (int i = 0; i < 3; i++) {
		assert_int_equal(batch_send(&batch), 2);
		assert_int_equal(batch.outcomes[0].error, 0);
		assert_int_equal(batch.outcomes[0].subject.status.size, i < 2);
		assert_int_equal(batch.outcomes[1].error, ENOENT);
		put("missing", "");
		if (i == 1)
			near_guest_restart(guest);
	}
	assert_string_equal(text_in("log"), "a");
}

static void a_batch_waits_for_the_one_before(void **state)
{
	struct test_batch first = appending("1"), second = appending("2");
	pthread_t thread;
	void *result;

	put("log", "");
	second.head.after = first.head.number;
	pthread_create(&thread, NULL, send_in_thread, &second);
	while (!guest->attempts[REQUEST_CHANGE])
		usleep(1000);
	usleep(10000);
	assert_int_equal(batch_send(&first), 1);
	pthread_join(thread, &result);
	assert_non_null(result);
	assert_string_equal(text_in("log"), "12");
}

static void nothing_follows_a_failure_or_a_batch_that_was_given_up(void **state)
{
	struct test_batch batches[] = { appending("1"), appending("2"), appending("3"),
					appending("4"), appending("5"), appending("6") };

	assert_int_equal(batch_send(&batches[0]), 1);
	assert_int_equal(batches[0].outcomes[0].error, ESTALE);
	put("log", "");
	for (int i = 1; i < 3; i++) {
		batches[i].head.after = i;
		assert_int_equal(batch_send(&batches[i]), 0);
		near_guest_restart(guest);
	}

	batches[5].head.settled = 4;
	batches[4].head.after = 4;
	assert_int_equal(batch_send(&batches[5]), 1);
	near_guest_restart(guest);
	assert_int_equal(batch_send(&batches[3]), -ESTALE);
	assert_int_equal(batch_send(&batches[4]), 0);
	assert_string_equal(text_in("log"), "6");
}

static void a_receipt_that_is_removed_is_written_again(void **state)
{
	put("log", "");
	for (int i = 0; i < 300; i++)
		apply((struct change){ CHANGE_SYNC, named("/proc/version") }, "");

	struct test_batch batch = appending("a");
	assert_int_equal(batch_send(&batch), 1);
	shell("rm -r ../spool/mounts");
	near_guest_tick(guest, 0);
	near_guest_restart(guest);
	assert_int_equal(batch_send(&batch), 1);
	assert_string_equal(text_in("log"), "a");
}

static bool changes_files(const struct __ptrace_syscall_info *info)
{
	switch (info->entry.nr) {
	case SYS_openat:
		return info->entry.args[2] & O_CREAT;
	case SYS_close:
	case SYS_faccessat:
	case SYS_fcntl:
	case SYS_fstatfs:
	case SYS_geteuid:
	case SYS_listxattr:
	case SYS_lseek:
	case SYS_mmap:
	case SYS_munmap:
	case SYS_newfstatat:
	case SYS_pread64:
	case SYS_readlinkat:
	case SYS_statx:
		return false;
	default:
		return true;
	}
}

/* Has a copy of the guest serve the batch, and kills it at that moment: each system call that may
 * change a file has one before it, one after it, and one at the next call. False if it ended first.
 */
static bool is_killed_at(struct test_batch *batch, int moment)
{
	bool matters = false;
	int status;

	pid_t child = fork();
	if (child == 0) {
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0)
			batch_send(batch);
		_exit(0);
	}
	waitpid(child, &status, 0);
	if (!WIFSTOPPED(status))
		skip();

	ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
	while (moment >= 0) {
		struct __ptrace_syscall_info info = { 0 };
		ptrace(PTRACE_SYSCALL, child, NULL, NULL);
		waitpid(child, &status, 0);
		if (!WIFSTOPPED(status))
			return false;

		bool mattered = matters;
		ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof(info), &info);
		if (info.op == PTRACE_SYSCALL_INFO_ENTRY)
			matters = changes_files(&info);
		moment -= matters || mattered;
	}
	kill(child, SIGKILL);
	waitpid(child, &status, 0);
	return true;
}

/* Both functions are run afresh for each moment. The second may act as the sandbox, before the
 * batch comes again, and gives what the files must then be. */
static void kill_everywhere(void (*prepare)(struct test_batch *batch), const char *(*meddle)(void),
			    const char *(*describe)(void))
{
	bool killed = true;
	int moment = 0;

	for (; killed; moment++) {
		struct test_batch batch = { 0 };
		guest_tear_down(NULL);
		guest_set_up(NULL);
		prepare(&batch);
		killed = is_killed_at(&batch, moment);
		const char *expected = meddle();

		near_guest_restart(guest);
		assert_int_equal(batch_send(&batch), batch.count);
		assert_int_equal(batch.outcomes[batch.count - 1].error, 0);
		assert_string_equal(describe(), expected);
		assert_string_equal(names_in(guest->records), "receipt ");
	}
	assert_true(moment > 6);
}

static const char *all_files(void)
{
	char *names = kept(xstrdup(names_in(".")));
	struct buf text = { 0 };

	for (char *name; (name = strsep(&names, " ")) && *name;) {
		bool is_file = *name != '#' && S_ISREG(stat_of(name).st_mode);
		buf_printf(&text, "%s=%s ", name, is_file ? text_in(name) : "");
	}
	return kept(buf_take(&text));
}

static void prepare_appends(struct test_batch *batch)
{
	put("log", "a");
	batch_add(batch, (struct change){ CHANGE_APPEND, known("log", 1) }, "a");
	batch_add(batch, (struct change){ CHANGE_APPEND, known("log", 1) }, "a");
}

static const char *append_and_rotate(void)
{
	AUTO_CLOSE int log = open("log", O_WRONLY | O_APPEND);
	const char *const expected[] = { "old=a-aa ", "old=aa-a ", "old=aaa- " };
	off_t size = stat_of("log").st_size;

	write_all(log, "-", 1);
	rename("log", "old");
	return expected[size - 1];
}

static void appends_survive_a_kill(void **state)
{
	kill_everywhere(prepare_appends, append_and_rotate, all_files);
}

static void prepare_names(struct test_batch *batch)
{
	struct change xattr = { CHANGE_SET_XATTR, named("a"),
				.xattr = { { "user.x", { "", 0 } }, XATTR_CREATE } };

	put("a", "A");
	put("b", "B");
	put("c", "C");
	batch_add(batch,
		  (struct change){ CHANGE_RENAME, named("a"),
				   .rename = { place_at("b"), RENAME_EXCHANGE } },
		  "");
	batch_add(batch, (struct change){ CHANGE_REMOVE, named("c") }, "");
	batch_add(batch, (struct change){ CHANGE_LINK, named("a"), .link.to = place_at("l") }, "");
	batch_add(batch,
		  (struct change){ CHANGE_MAKE, named("d"), .make.what.mode = S_IFDIR | 0755 }, "");
	batch_add(batch, (struct change){ CHANGE_RENAME, named("b"), .rename.to = place_at("e") },
		  "");
	if (setxattr("c", "user.x", "", 0, 0) < 0)
		return;
	batch_add(batch, xattr, "");
	xattr.kind = CHANGE_REMOVE_XATTR;
	batch_add(batch, xattr, "");
}

static const char *reuse_the_removed_name(void)
{
	if (access("c", F_OK) == 0)
		return "a=B d= e=A l=B ";
	put("c", "theirs");
	return "a=B c=theirs d= e=A l=B ";
}

static void changes_of_names_survive_a_kill(void **state)
{
	kill_everywhere(prepare_names, reuse_the_removed_name, all_files);
}

static int reader = -1;

static void add_staged(struct test_batch *batch, const char *path, enum install how)
{
	struct change change = publication(named(path), how);

	change.publish.stage = (struct file_ref){ batch->count + 1, .place = place_at("") };
	change.publish.size = 3;
	assert_int_equal(stage_bytes(&change.publish.stage, 0, "new"), 0);
	batch_add(batch, change, "");
}

static void prepare_publications(struct test_batch *batch)
{
	put("open", "older");
	put("small", "older");
	closep(&reader);
	reader = open("open", O_RDONLY);
	batch_add(batch, publication(named("fresh"), INSTALL_NEW), "new");
	batch_add(batch, publication(named("open"), INSTALL_KEEP), "new");
	add_staged(batch, "small", INSTALL_KEEP);
	add_staged(batch, "staged", INSTALL_NEW);
}

static const char *take_what_has_come(void)
{
	assert_true(streq(text_in("open"), "older") || streq(text_in("open"), "new"));
	if (rename("staged", "taken") == 0)
		return "fresh=new open=new small=new taken=new ";
	if (sighting_of("fresh").status.id.birth && rename("fresh", "moved") == 0)
		return "moved=new open=new small=new staged=new ";
	return "fresh=new open=new small=new staged=new ";
}

static void publications_survive_a_kill(void **state)
{
	kill_everywhere(prepare_publications, take_what_has_come, all_files);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GUEST_TEST(a_repeat_gets_the_same_outcomes),
		GUEST_TEST(a_batch_waits_for_the_one_before),
		GUEST_TEST(nothing_follows_a_failure_or_a_batch_that_was_given_up),
		GUEST_TEST(a_receipt_that_is_removed_is_written_again),
		GUEST_TEST(appends_survive_a_kill),
		GUEST_TEST(changes_of_names_survive_a_kill),
		GUEST_TEST(publications_survive_a_kill),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
