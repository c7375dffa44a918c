#include "unit.h"

#include <e2bfs/base/text.h>
#include <e2bfs/item/synthetic.h>

static int collect(struct call *call, void *lines, const char *line)
{
	if (streq(line, "bad"))
		return -EINVAL;
	buf_printf(lines, "[%s]", line);
	return 0;
}

static int put(struct handle *handle, const char *text)
{
	return handle->ops->write(&(struct call){ 0 }, handle, text, strlen(text), 0, false);
}

static void lines_are_joined_and_cleaned(void **state)
{
	AUTO_BUF lines = { 0 };
	struct call call = { 0 };
	struct handle *handle = control_handle_new(collect, &lines, NULL);

	assert_int_equal(put(handle, "\xef\xbb\xbfon"), 0);
	assert_int_equal(put(handle, "e\r\n \n\ntwo words\nlast"), 0);
	assert_string_equal(buf_text(&lines), "[one][two words]");
	assert_int_equal(handle->ops->flush(&call, handle), 0);
	assert_int_equal(handle->ops->flush(&call, handle), 0);
	assert_string_equal(buf_text(&lines), "[one][two words][last]");
	handle->ops->release(&call, handle);
}

static void bad_lines_fail_the_write_and_are_forgotten(void **state)
{
	AUTO_BUF lines = { 0 };
	struct call call = { 0 };
	struct handle *handle = control_handle_new(collect, &lines, NULL);
	AUTO_FREE char *endless = xasprintf("%*s", 100000, "x");

	assert_int_equal(put(handle, "bad\n"), -EINVAL);
	assert_int_equal(put(handle, endless), -EINVAL);
	assert_int_equal(handle->ops->write(&call, handle, "a\0b\n", 4, 0, false), -EINVAL);
	assert_int_equal(put(handle, "good\n"), 0);
	assert_string_equal(buf_text(&lines), "[good]");
	handle->ops->release(&call, handle);
}

static void a_text_reads_at_any_offset(void **state)
{
	struct buf text = { 0 };
	struct call call = { 0 };
	char bytes[8];

	buf_puts(&text, "hello");
	struct handle *handle = text_handle_new(&text);
	assert_int_equal(handle->ops->read(&call, handle, bytes, sizeof(bytes), 3), 2);
	assert_memory_equal(bytes, "lo", 2);
	assert_int_equal(handle->ops->read(&call, handle, bytes, sizeof(bytes), 9), 0);
	assert_int_equal(put(handle, "x\n"), -EPERM);
	handle->ops->release(&call, handle);
}

static void a_listing_gives_back_its_names(void **state)
{
	AUTO(listing_free) struct listing listing = { 0 };
	struct listed_name name;
	size_t position = 0;

	listing_add(&listing, "a\nb", 7, S_IFSOCK | 0644);
	listing_add(&listing, "c", UINT64_MAX, S_IFDIR);
	assert_true(listing_next(&listing, &position, &name));
	assert_string_equal(name.name, "a\nb");
	assert_int_equal(name.type, S_IFSOCK);
	assert_true(listing_next(&listing, &position, &name));
	assert_int_equal(name.inode, UINT64_MAX);
	assert_false(listing_next(&listing, &position, &name));
	assert_false(listing_next(&listing, &(size_t){ SIZE_MAX }, &name));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_are_joined_and_cleaned),
		cmocka_unit_test(bad_lines_fail_the_write_and_are_forgotten),
		cmocka_unit_test(a_text_reads_at_any_offset),
		cmocka_unit_test(a_listing_gives_back_its_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
