/* The parsers of what envd and the guest's scripts send. */
#include "unit.h"

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/connect.h>
#include <e2bfs/e2b/script.h>
#include <e2bfs/e2b/status.h>

#define FIELDS "2049,77,2,1000,1001,5,8,1.5000000000,-2.2500000000,3.0000000010"
#define READ(text, record) read_record(text, sizeof(text) - 1, record)

static int read_record(const char *text, size_t length, struct status_record *record)
{
	return status_read(&(struct call){ 0 }, &(struct status_reader){ text, text + length },
			   record);
}

static void a_record_of_find(void **state)
{
	struct status_record record;

	assert_int_equal(READ("3,l777," FIELDS ",,./a,\nb/=../x\0", &record), 1);
	assert_int_equal(record.depth, 3);
	assert_string_equal(record.name, "a,\nb");
	assert_string_equal(record.target, "../x");
	assert_int_equal(record.status.mode, S_IFLNK | 0777);
	assert_int_equal(record.status.inode, 77);
	assert_int_equal(record.status.gid, 1001);
	assert_int_equal(record.status.mtime.tv_sec, -2);
	assert_int_equal(record.status.mtime.tv_nsec, 250000000);
	assert_int_equal(record.status.ctime.tv_nsec, 1);
}

static void a_record_of_stat(void **state)
{
	struct status_record record;

	assert_int_equal(READ("1,x45ed,1,2,3,4,5,6,7,8 1970-01-01 00:00:08.000000009 +0000,"
			      "9 1970-01-01 00:00:09,10,closed,./d/\n",
			      &record),
			 1);
	assert_int_equal(record.status.mode, S_IFDIR | 02755);
	assert_int_equal(record.status.atime.tv_nsec, 9);
	assert_int_equal(record.status.mtime.tv_sec, 9);
	assert_true(record.closed);
	assert_null(record.target);
}

static void impossible_records_are_refused(void **state)
{
	struct status_record record;

	assert_int_equal(READ("1,f644," FIELDS ",,./../=\0", &record), -EPROTO);
	assert_int_equal(READ("1,f644," FIELDS ",,././=\0", &record), -EPROTO);
	assert_int_equal(READ("1,f644," FIELDS ",,.//=\0", &record), -EPROTO);
	assert_int_equal(READ("1,f644," FIELDS ",,./a/b/=\0", &record), -EPROTO);
	assert_int_equal(READ("1,f644," FIELDS ",,./a\0b/=\0", &record), -EPROTO);
	assert_int_equal(READ("1,?644," FIELDS ",,./a/=\0", &record), -EPROTO);
	assert_int_equal(READ("1,f644," FIELDS ",,./a/=", &record), -EPROTO);
	assert_int_equal(READ("1,f644,1,1,1,0,0,9223372036854775808,0,0,0,0,,./a/=\0", &record),
			 -EPROTO);
}

static int add_frame(void *frames, bool last, const char *payload, size_t length)
{
	buf_printf(frames, "%d:%.*s|", last, (int)length, payload);
	return 0;
}

static int decode(const char *stream, size_t length, size_t step, struct buf *frames)
{
	struct connect_decoder decoder = { .frame = add_frame, .context = frames };
	int r = 0;

	for (size_t at = 0; r == 0 && at < length; at += step)
		r = connect_decode(&(struct call){ 0 }, &decoder, stream + at,
				   step < length - at ? step : length - at);
	buf_free(&decoder.partial);
	return r;
}

static void frames_may_be_cut_anywhere(void **state)
{
	static const char stream[] = "\0\0\0\0\3one\0\0\0\0\0\2\0\0\0\2{}";

	for (size_t step = 1; step < sizeof(stream); step++) {
		AUTO_BUF frames = { 0 };
		assert_int_equal(decode(stream, sizeof(stream) - 1, step, &frames), 0);
		assert_string_equal(buf_text(&frames), "0:one|0:|1:{}|");
	}
}

static void bad_frames_are_refused_at_once(void **state)
{
	AUTO_BUF frames = { 0 };

	assert_int_equal(decode("\0\x7f\0\0\0", 5, 5, &frames), -EMSGSIZE);
	assert_int_equal(decode("<html>", 6, 6, &frames), -EPROTO);
	assert_int_equal(decode("\2\0\0\0\0\0", 6, 6, &frames), -EPROTO);
}

static void only_the_end_of_a_complaint_counts(void **state)
{
	struct call call = { 0 };

	assert_int_equal(script_failure(&call, "rmdir: 'x: File exists': Directory not empty\n"),
			 -ENOTEMPTY);
	assert_int_equal(script_failure(&call, "a: Permission denied\nmv: odd\n"), -EIO);
	assert_int_equal(script_failure(&call, "ln: x: Filename too long"), -ENAMETOOLONG);
	assert_int_equal(script_failure(&call, "x: Resource temporarily unavailable"), -EIO);
}

static void a_script_gets_each_function_that_it_needs_once(void **state)
{
	AUTO_BUF script = { 0 };

	buf_puts(&script, ":\n");
	script_add_needed(&script, "inner() {\n{\n:\n}\n}\nspare() {\n:\n}\nouter() {\ninner\n}\n",
			  "outer 1\nouter 2\n");
	assert_string_equal(script.data, ":\nouter() {\ninner\n}\ninner() {\n{\n:\n}\n}\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_record_of_find),
		cmocka_unit_test(a_record_of_stat),
		cmocka_unit_test(impossible_records_are_refused),
		cmocka_unit_test(frames_may_be_cut_anywhere),
		cmocka_unit_test(bad_frames_are_refused_at_once),
		cmocka_unit_test(only_the_end_of_a_complaint_counts),
		cmocka_unit_test(a_script_gets_each_function_that_it_needs_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
