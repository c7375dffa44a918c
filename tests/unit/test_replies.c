/* The parser of Connect's frames. */
#include "unit.h"

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/connect.h>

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_may_be_cut_anywhere),
		cmocka_unit_test(bad_frames_are_refused_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
