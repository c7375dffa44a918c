/* What e2bfs-guest says of files: looks and reads. */
#include "guest_fixture.h"

#include <stdio.h>
#include <sys/xattr.h>

#include <e2bfs/base/localfs.h>

static const char *const coverages[COVERAGES] = { "none", "name", "all", "unchanged", "too many" };

struct summary {
	/* For each view: its depth and name, its coverage or error, and the number of entries. */
	const char *text;
	uint64_t digest;
};

static struct look_item listing_of(const char *path)
{
	struct place place = place_at(kept(xasprintf("%s/", path)));

	return (struct look_item){ place, .lists = true, .most_entries = MOST_ENTRIES };
}

static struct summary look(struct look_item item, size_t spare)
{
	struct buf arguments = { 0 }, text = { 0 };
	struct answer answer;
	uint64_t digest = 0;

	wire_number(WIRE_WRITER(&arguments), spare, SIZE_MAX);
	wire_look_item(WIRE_WRITER(&arguments), &item);
	assert_int_equal(ask(REQUEST_LOOK, &arguments, "", &answer), 0);

	struct wire reader = wire_reader(answer.body.data, answer.body.length);
	while (wire_has_more(&reader)) {
		struct view view = { 0 };
		struct view_entry entry;
		size_t count = 0;

		wire_view(&reader, &view);
		for (; view.coverage == COVERAGE_ALL || view.coverage == COVERAGE_NAME; count++) {
			wire_view_entry(&reader, &entry);
			if (!*entry.name)
				break;
			digest += view.depth ? 0 : entry_digest(entry.name, &entry.sighting.status);
		}
		buf_printf(&text, "%u%s %s %zu;", view.depth, view.name,
			   view.error ? strerrorname_np(view.error) : coverages[view.coverage],
			   count);
	}
	assert_true(wire_is_done(&reader));
	return (struct summary){ kept(buf_take(&text)), digest };
}

static void a_sighting_is_what_lstat_says(void **state)
{
	shell("echo hello >f; chmod 540 f; ln -s 'some where' l; mkfifo p");
	struct file_status status = sighting_of("f").status;
	struct stat truth = stat_of("f");

	assert_int_equal(status.id.device, truth.st_dev);
	assert_int_equal(status.id.inode, truth.st_ino);
	assert_int_equal(status.size, 6);
	assert_int_equal(status.mode, S_IFREG | 0540);
	assert_int_equal(status.mtime.tv_nsec, truth.st_mtim.tv_nsec);
	assert_int_equal(status.rights, geteuid() ? R_OK | X_OK : R_OK | W_OK | X_OK);
	assert_int_equal(status.traits, 0);
	assert_string_equal(sighting_of("l").target, "some where");
	assert_true(S_ISFIFO(sighting_of("p").status.mode));
	assert_int_equal(sighting_of("missing").stamp, 0);
	assert_int_equal(sighting_of("/etc/passwd").status.rights, geteuid() ? R_OK : R_OK | W_OK);
}

static void an_unchanged_listing_is_not_sent_again(void **state)
{
	shell("mkdir d; touch d/a d/b d/c");
	struct look_item item = listing_of("d");
	struct summary first = look(item, 0);

	assert_string_equal(first.text, "0 all 3;");
	item.digest = first.digest;
	assert_string_equal(look(item, 0).text, "0 unchanged 0;");
	item.optional = true;
	assert_string_equal(look(item, 0).text, "0 unchanged 0;");
	put("d/b", "more");
	assert_string_equal(look(item, 2).text, "0 none 0;");
	assert_string_equal(look(item, 3).text, "0 all 3;");
	item.most_entries = 2;
	assert_string_equal(look(item, 3).text, "0 too many 0;");
}

static void a_listing_larger_than_any_buffer_is_whole(void **state)
{
	shell("mkdir d; : >f");
	for (int i = 0; i < 2500; i++)
		assert_int_equal(link("f", kept(xasprintf("d/%0250d", i))), 0);

	struct look_item item = listing_of("d");
	struct summary all = look(item, 0);
	assert_string_equal(all.text, "0 all 2500;");
	item.digest = all.digest;
	assert_string_equal(look(item, 0).text, "0 unchanged 0;");
	item.most_entries = 2499;
	assert_string_equal(look(item, 0).text, "0 too many 0;");
}

static void a_descent_stops_at_the_spare_entries(void **state)
{
	shell("mkdir -p d/a/b; touch d/a/b/1 d/a/b/2 d/a/b/3; ln -s a d/link");
	struct look_item item = listing_of("d");

	item.descends = true;
	assert_string_equal(look(item, 4).text, "0 all 2;1a all 1;2b all 3;");
	assert_string_equal(look(item, 3).text, "0 all 2;1a all 1;");
	assert_string_equal(look(item, 0).text, "0 all 2;");
}

static void only_a_directory_is_listed(void **state)
{
	shell("mkdir d closed; ln -s d link; mkfifo p; chmod 0 closed");
	assert_string_equal(look(listing_of("link"), 0).text, "0 ESTALE 0;");
	assert_string_equal(look(listing_of("p"), 0).text, "0 ESTALE 0;");
	assert_string_equal(look(listing_of("missing"), 0).text, "0 ESTALE 0;");
	assert_string_equal(look(listing_of("closed"), 0).text,
			    geteuid() ? "0 EACCES 0;" : "0 all 0;");
	shell("chmod 700 closed");
}

static void a_directory_is_followed_until_it_is_no_more(void **state)
{
	shell("mkdir -p a/b/c elsewhere; touch a/b/c/1");
	struct look_item item = listing_of("a/b/c");

	item.place.directory.id = sighting_of("a/b/c").status.id;
	if (!item.place.directory.id.birth)
		skip();
	shell("mv a elsewhere/z; mkdir -p a/b/c");
	assert_string_equal(look(item, 0).text, "0 all 1;");
	near_guest_restart(guest);
	assert_string_equal(look(item, 0).text, "0 all 1;");
	shell("rm -r elsewhere");
	assert_string_equal(look(item, 0).text, "0 all 0;");
}

static void a_path_may_have_any_length(void **state)
{
	struct buf path = { 0 };

	for (int i = 0; i < 20; i++) {
		const char *name = kept(xasprintf("%0250d", i));
		assert_int_equal(mkdir(name, 0755) ?: chdir(name), 0);
		buf_printf(&path, "%s/", name);
	}
	put("f", "deep");
	buf_puts(&path, "f");
	assert_string_equal(read_whole(named(kept(path.data))), "deep");
	assert_int_equal(chdir(guest->root), 0);
	shell("rm -r 0*");
}

static void extended_attributes_are_told(void **state)
{
	struct buf arguments = { 0 };
	struct answer answer;
	struct xattr xattr;

	put("f", "");
	if (setxattr("f", "user.tag", "value", 5, 0) < 0)
		skip();
	assert_int_equal(sighting_of("f").status.traits, TRAIT_XATTRS);

	struct file_ref file = named("f");
	wire_file_ref(WIRE_WRITER(&arguments), &file);
	assert_int_equal(ask(REQUEST_XATTRS, &arguments, "", &answer), 0);
	struct wire reader = wire_reader(answer.body.data, answer.body.length);
	wire_xattr(&reader, &xattr);
	assert_true(wire_is_done(&reader));
	assert_string_equal(xattr.name, "user.tag");
	assert_memory_equal(xattr.value.data, "value", 5);
}

static void a_pinned_file_outlives_its_name_and_its_mode(void **state)
{
	put("f", "old");
	struct file_ref file = known("f", 1);

	assert_false(near_guest_tick(guest, 0));
	assert_string_equal(read_whole(file), "old");
	shell("chmod 0 f; rm -f f; echo new >f");
	assert_string_equal(read_whole(file), "old");
	assert_true(near_guest_tick(guest, 0));

	struct file_ref by_id = file;
	by_id.pin = 0;
	assert_int_equal(apply((struct change){ CHANGE_UNPIN, file }, "").error, 0);
	assert_string_equal(read_whole(by_id), "ESTALE");

	file.id = (struct file_id){ 0 };
	assert_string_equal(read_whole(file), "new\n");
	assert_false(near_guest_tick(guest, 0)); /* The late read brought no pin back. */
}

static void a_binding_chooses_between_the_name_and_the_file(void **state)
{
	put("f", "old");
	struct read_item item = { known("f", 0), .extent.length = 10 };
	struct read_result result;

	shell("mv f rotated; printf new >f");
	assert_string_equal(read_item(item, &result), "old");
	item.binding = BIND_NAME;
	assert_string_equal(read_item(item, &result), "new");
	assert_int_equal(result.sighting.status.id.inode, stat_of("f").st_ino);

	shell("rm f; mkfifo f");
	assert_null(read_item(item, &result));
	assert_int_equal(result.error, ESTALE);
	assert_string_equal(read_whole(named("f")), "ESTALE");
	item.binding = BIND_NAME_OR_SAME;
	assert_string_equal(read_item(item, &result), "old");
}

static void a_fingerprint_tells_growth_from_a_rewrite(void **state)
{
	shell("seq 5000 >f");
	struct read_item item = { named("f"), .extent = { 2, 4 } };
	struct read_result result;

	assert_string_equal(read_item(item, &result), "2\n3\n");
	item.known = result.fingerprint;
	shell("printf more >>f");
	read_item(item, &result);
	assert_int_equal(result.fingerprint.last_byte, 'e');
	assert_true(result.known_holds);
	shell("seq 2 6000 >f");
	read_item(item, &result);
	assert_false(result.known_holds);
	shell("seq 2 >f");
	assert_string_equal(read_item(item, &result), "2\n");
	assert_false(result.known_holds);
}

static void a_status_needs_no_right_to_read(void **state)
{
	struct read_result result;

	shell("echo secret >f; chmod 0 f");
	assert_string_equal(read_item((struct read_item){ named("f") }, &result), "");
	assert_int_equal(result.sighting.status.size, 7);
	assert_string_equal(read_whole(named("f")), geteuid() ? "EACCES" : "secret\n");
}

static void a_file_of_the_kernels_is_read_to_its_end(void **state)
{
	assert_true(sighting_of("/proc/sys/kernel/ostype").status.traits & TRAIT_UNSIZED);
	assert_string_equal(read_whole(named("/proc/sys/kernel/ostype")), "Linux\n");
}

static void holes_are_found(void **state)
{
	struct buf arguments = { 0 };
	struct answer answer;
	off_t offset;

	shell("truncate -s 1M f; echo data >>f");
	struct seek seek = { named("f") };
	wire_seek(WIRE_WRITER(&arguments), &seek);
	assert_int_equal(ask(REQUEST_SEEK, &arguments, "", &answer), 0);
	struct wire reader = wire_reader(answer.head.data, answer.head.length);
	wire_offset(&reader, &offset);
	assert_int_equal(offset, 1 << 20);

	seek.offset = 2 << 20;
	wire_seek(WIRE_WRITER(&arguments), &seek);
	assert_int_equal(ask(REQUEST_SEEK, &arguments, "", &answer), -ENXIO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GUEST_TEST(a_sighting_is_what_lstat_says),
		GUEST_TEST(an_unchanged_listing_is_not_sent_again),
		GUEST_TEST(a_listing_larger_than_any_buffer_is_whole),
		GUEST_TEST(a_descent_stops_at_the_spare_entries),
		GUEST_TEST(only_a_directory_is_listed),
		GUEST_TEST(a_directory_is_followed_until_it_is_no_more),
		GUEST_TEST(a_path_may_have_any_length),
		GUEST_TEST(extended_attributes_are_told),
		GUEST_TEST(a_pinned_file_outlives_its_name_and_its_mode),
		GUEST_TEST(a_binding_chooses_between_the_name_and_the_file),
		GUEST_TEST(a_fingerprint_tells_growth_from_a_rewrite),
		GUEST_TEST(a_status_needs_no_right_to_read),
		GUEST_TEST(a_file_of_the_kernels_is_read_to_its_end),
		GUEST_TEST(holes_are_found),
	};

	return RUN_AS_EACH_USER(tests);
}
