#include "guest_fixture.h"

static void a_new_file_appears_whole_with_its_mode(void **state)
{
	struct file_ref file = named("f");
	struct change change;

	file.pin = 1;
	change = publication(file, INSTALL_NEW);
	change.time = (struct timespec){ 1000, 5 };
	struct outcome outcome = apply(change, "hello");
	assert_int_equal(outcome.error, 0);
	assert_string_equal(content_of("f"), "hello");
	assert_int_equal(outcome.subject.status.mode, S_IFREG | 0640);
	assert_int_equal(outcome.subject.status.mtime.tv_sec, 1000);
	assert_int_equal(outcome.fingerprint.size, 5);
	assert_int_equal(apply(change, "other").error, EEXIST);

	shell("mv f g");
	assert_string_equal(read_whole(file), "hello");
	assert_int_equal(apply(publication(file, INSTALL_KEEP), "hi").error, 0);
	assert_string_equal(content_of("g"), "hi");
	assert_string_equal(names_in("."), "g ");
}

static void a_stage_follows_its_directory(void **state)
{
	shell("mkdir d; echo old >d/f");
	struct file_ref file = known("d/f", 0),
			stage = { 7, .place.directory = file.place.directory };
	struct change change = publication(file, INSTALL_KEEP);

	assert_int_equal(stage_bytes(&stage, 0, "new"), 0);
	assert_string_equal(names_in("d"), "#7 f ");
	shell("mv d e");
	near_guest_restart(guest);
	assert_int_equal(stage_bytes(&stage, 3, "er!"), 0);
	change.publish.stage = stage;
	change.publish.size = 5;
	assert_int_equal(apply(change, "").error, 0);
	assert_string_equal(content_of("e/f"), "newer");
	assert_string_equal(names_in("e"), "f ");
	assert_string_equal(names_in(guest->records), "receipt ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GUEST_TEST(a_new_file_appears_whole_with_its_mode),
		GUEST_TEST(a_stage_follows_its_directory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
