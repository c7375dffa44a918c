/* git remembers inode numbers, so they must be those that e2bfs 0.1.0 showed. The figures here were
 * recorded from it. */
#include "unit.h"

#include <fcntl.h>

#include <e2bfs/base/localfs.h>

#include "cache/inode_numbers.h"

static void the_table_of_the_first_release_is_read(void **state)
{
	const uint64_t entry[] = { 7475283619971837479, 4242, 1700000000000000005,
				   1600000000000000007 };
	struct file_status status = { .id = { .mount = 1, .device = 2049, .inode = 12, .birth = 1 },
				      .ctime = { 1700000000, 5 } };
	char cache[] = "/tmp/e2bfs-unit.XXXXXX";

	assert_non_null(mkdtemp(cache));
	setenv("XDG_CACHE_HOME", cache, 1);
	struct inode_numbers *numbers = inode_numbers_new("sandbox");
	assert_int_equal(inode_numbers_find(numbers, &status), 5356194018010217676);

	assert_int_equal(chdir(cache), 0);
	AUTO_CLOSE int table = open("e2bfs/inodes/numbers-v1", O_WRONLY | O_CLOEXEC);
	assert_int_equal(pwrite_all(table, entry, sizeof(entry), 7968768), 0);
	assert_int_equal(inode_numbers_find(numbers, &status), 4242);
	assert_int_equal(status.ctime.tv_sec, 1600000000);
	assert_int_equal(status.ctime.tv_nsec, 7);

	inode_numbers_free(numbers);
	assert_false(unlink("e2bfs/inodes/numbers-v1") || rmdir("e2bfs/inodes") || rmdir("e2bfs") ||
		     rmdir(cache));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_table_of_the_first_release_is_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
