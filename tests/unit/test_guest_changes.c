/* What e2bfs-guest does to files. */
#include "guest_fixture.h"

#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/xattr.h>

#define LARGE (2L << 20)

static struct change staged(struct change change, off_t size, const char *text)
{
	static uint64_t last_stage = 100;

	change.publish.stage =
		(struct file_ref){ ++last_stage, .place.directory = change.file.place.directory };
	change.publish.size = size;
	assert_int_equal(stage_bytes(&change.publish.stage, 0, text), 0);
	return change;
}

static int save(const char *path, const char *text)
{
	return apply(publication(named(path), INSTALL_KEEP), text).error;
}

/* Stands in for a disk that is nearly full. */
static int error_with_little_room(struct change change, const char *payload, rlim_t room)
{
	struct rlimit before;

	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ room, before.rlim_max });
	int error = apply(change, payload).error;
	setrlimit(RLIMIT_FSIZE, &before);
	return error;
}

static void a_new_file_appears_whole_with_its_mode(void **state)
{
	struct file_ref file = named("f");
	struct change change;

	file.pin = 1;
	change = publication(file, INSTALL_NEW);
	change.time = (struct timespec){ 1000, 5 };
	struct outcome outcome = apply(change, "hello");
	assert_int_equal(outcome.error, 0);
	assert_string_equal(text_in("f"), "hello");
	assert_int_equal(outcome.subject.status.mode, S_IFREG | 0640);
	assert_int_equal(outcome.subject.status.mtime.tv_sec, 1000);
	assert_int_equal(outcome.fingerprint.size, 5);
	assert_int_equal(apply(change, "other").error, EEXIST);

	shell("mv f g");
	assert_string_equal(read_whole(file), "hello");
	assert_int_equal(apply(publication(file, INSTALL_KEEP), "hi").error, 0);
	assert_string_equal(text_in("g"), "hi");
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
	assert_string_equal(text_in("e/f"), "newer");
	assert_string_equal(names_in("e"), "f ");
	assert_string_equal(names_in(guest->records), "receipt ");
}

static void a_watcher_hears_a_new_file_being_closed(void **state)
{
	AUTO_CLOSE int watcher = inotify_init1(IN_NONBLOCK);
	char events[1024];

	inotify_add_watch(watcher, ".", IN_CLOSE_WRITE | IN_MOVED_TO);
	assert_int_equal(apply(publication(named("fresh"), INSTALL_NEW), "x").error, 0);
	ssize_t length = read(watcher, events, sizeof(events));
	assert_true(length > 0);
	assert_non_null(memmem(events, length, "fresh", sizeof("fresh")));
}

static void only_an_empty_publication_adopts(void **state)
{
	put("f", "theirs");
	assert_int_equal(apply(publication(named("f"), INSTALL_ADOPT), "ours").error, EEXIST);
	struct outcome outcome = apply(publication(named("f"), INSTALL_ADOPT), "");
	assert_int_equal(outcome.subject.status.size, 6);
	assert_int_equal(outcome.subject.status.mode, S_IFREG | 0644);
	assert_int_equal(save("g", "made"), 0);
	assert_string_equal(names_in("."), "f g ");
}

static void a_small_save_keeps_the_inode_unless_the_file_is_open(void **state)
{
	shell("echo 'the first' >f; chmod 444 f");
	ino_t inode = stat_of("f").st_ino;
	char text[16] = "";

	assert_int_equal(save("f", "second"), 0);
	assert_string_equal(text_in("f"), "second");
	assert_int_equal(stat_of("f").st_ino, inode);
	assert_int_equal(stat_of("f").st_mode, S_IFREG | 0444);

	AUTO_CLOSE int reader = open("f", O_RDONLY);
	assert_int_equal(save("f", "the third"), 0);
	assert_string_equal(text_in("f"), "the third");
	assert_int_equal(stat_of("f").st_mode, S_IFREG | 0444);
	assert_int_equal(read(reader, text, sizeof(text)), 6);
	assert_string_equal(text, "second");
	assert_string_equal(names_in("."), "f ");
}

static void a_large_save_keeps_attributes_and_pins_and_follows_the_file(void **state)
{
	shell("mkdir d; echo old >f; chmod 4751 f");
	bool has_xattrs = setxattr("f", "user.tag", "kept", 4, 0) == 0;
	struct file_ref writer = known("f", 1), other = known("f", 2);
	ino_t inode = stat_of("f").st_ino;

	read_whole(writer);
	read_whole(other);
	struct change change = staged(publication(writer, INSTALL_KEEP), LARGE, "new");
	shell("mv f d/g");
	assert_int_equal(apply(change, "").error, 0);
	assert_string_equal(names_in("."), "d ");
	assert_int_not_equal(stat_of("d/g").st_ino, inode);
	assert_int_equal(stat_of("d/g").st_mode, S_IFREG | 0751);
	assert_int_equal(stat_of("d/g").st_size, LARGE);
	assert_true(!has_xattrs || getxattr("d/g", "user.tag", NULL, 0) == 4);
	assert_string_equal(read_whole(writer), "new");
	assert_string_equal(read_whole(other), "new");
}

static void a_save_is_in_place_where_a_rename_would_lose_something(void **state)
{
	const char *const paths[] = { "linked", "locked", "ranged", "closed/f" };

	shell("mkdir closed; for f in linked locked ranged closed/f; do seq 9999 >$f; done;"
	      "ln linked twin; chmod 555 closed");
	AUTO_CLOSE int locked = open("locked", O_RDONLY);
	AUTO_CLOSE int ranged = open("ranged", O_RDONLY);
	flock(locked, LOCK_SH);
	fcntl(ranged, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_start = 99, .l_len = 1 });

	for (size_t i = 0; i < COUNT_OF(paths) - (geteuid() == 0); i++) {
		struct change change = publication(named(paths[i]), INSTALL_KEEP);
		ino_t inode = stat_of(paths[i]).st_ino;
		assert_int_equal(apply(staged(change, LARGE, "new"), "").error, 0);
		assert_int_equal(stat_of(paths[i]).st_ino, inode);
		assert_int_equal(stat_of(paths[i]).st_size, LARGE);
		assert_string_equal(text_in(paths[i]), "new");
		assert_int_equal(text_in(paths[i])[20000], 0);
	}
	assert_string_equal(names_in(guest->records), "receipt ");
	shell("chmod 755 closed");
}

static void a_lack_of_room_leaves_the_old_bytes(void **state)
{
	const char *text = kept(xasprintf("%3000d", 1));
	struct change change = publication(named("f"), INSTALL_KEEP);

	put("f", "old");
	assert_int_equal(error_with_little_room(staged(change, 3000, text), "", 2000), EFBIG);
	assert_string_equal(text_in("f"), "old");
	change = (struct change){ CHANGE_APPEND, named("f") };
	assert_int_equal(error_with_little_room(change, text, 3001), EFBIG);
	assert_string_equal(text_in("f"), "old");
	assert_string_equal(names_in("."), "f ");
}

static void a_stage_survives_the_sandbox_removing_it(void **state)
{
	struct change change = staged(publication(named("f"), INSTALL_NEW), 4, "kept");

	shell("rm .e2bfs-*");
	assert_int_equal(apply(change, "").error, 0);
	assert_string_equal(text_in("f"), "kept");

	change.publish.stage.id = (struct file_id){ 0 };
	assert_int_equal(stage_bytes(&change.publish.stage, 0, "late"), -ESTALE);
	assert_string_equal(names_in("."), "f ");
}

static void stages_do_not_keep_a_directory_from_going(void **state)
{
	struct change removal = { CHANGE_REMOVE, named("d/e"), .remove.directory = true };

	shell("mkdir -p d/e other; touch d/e/theirs");
	struct file_ref stage =
		staged(publication(named("d/e/f"), INSTALL_NEW), 1, "x").publish.stage;
	assert_int_equal(apply(removal, "").error, ENOTEMPTY);
	shell("rm d/e/theirs");
	assert_int_equal(apply(removal, "").error, 0);
	assert_int_equal(
		apply((struct change){ CHANGE_RENAME, named("other"), .rename.to = place_at("d") },
		      "")
			.error,
		0);

	near_guest_restart(guest);
	assert_string_equal(read_whole(stage), "x");
	near_guest_restart(guest);
	near_guest_goodbye(guest);
	assert_string_equal(names_in("."), "d ");
}

static void every_kind_of_node_is_made(void **state)
{
	const mode_t modes[] = { S_IFDIR | 0750, S_IFIFO | 0666, S_IFSOCK | 0755, S_IFLNK | 0777,
				 S_IFREG | 04755 };

	shell("mkdir d; chmod 2775 d; touch -d @500 d");
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		const char *path = kept(xasprintf("d/%zu", i));
		struct change change = { CHANGE_MAKE,
					 named(path),
					 { 1000 + (time_t)i },
					 .make.what = { modes[i], .target = "nowhere" } };
		struct outcome outcome = apply(change, "");
		assert_int_equal(outcome.subject.status.mode, modes[i] | (i ? 0 : S_ISGID));
		assert_int_equal(stat_of(path).st_mtime, 1000 + i);
		assert_int_equal(outcome.directories[0].status.mtime.tv_sec, 1000 + i);
		assert_int_equal(apply(change, "").error, EEXIST);
	}
}

static void a_later_time_is_not_put_back(void **state)
{
	shell("mkdir d; touch d/f");
	apply((struct change){ CHANGE_APPEND, named("d/f"), { 1000 } }, "x");
	assert_true(stat_of("d/f").st_mtime > 1000);
	apply((struct change){ CHANGE_REMOVE, named("d/f"), { 1000 } }, "");
	assert_true(stat_of("d").st_mtime > 1000);
}

static void attributes_of_a_link_are_its_own(void **state)
{
	shell("touch f; ln -s f l");
	struct change change = { CHANGE_ATTRIBUTES, named("l"),
				 .attributes = { SET_MTIME, .mtime = { 1000 } } };

	assert_int_equal(apply(change, "").error, 0);
	assert_int_equal(stat_of("l").st_mtime, 1000);
	assert_true(stat_of("f").st_mtime > 1000);
	change = (struct change){ CHANGE_LINK, named("l"), .link.to = place_at("twin") };
	assert_int_equal(apply(change, "").error, 0);
	assert_true(S_ISLNK(stat_of("twin").st_mode));
}

static void a_write_goes_to_its_file_and_clears_setuid(void **state)
{
	AUTO_BUF extents = { 0 };

	shell("printf 0123456789 >f; chmod 6555 f");
	wire_extent(WIRE_WRITER(&extents), &(struct extent){ 1, 2 });
	wire_extent(WIRE_WRITER(&extents), &(struct extent){ 9, 3 });
	struct change change = { CHANGE_WRITE, known("f", 0),
				 .write.extents = { extents.data, extents.length } };

	shell("mv f g; echo new >f");
	assert_int_equal(apply(change, "abcde").error, 0);
	assert_string_equal(text_in("g"), "0ab345678cde");
	assert_int_equal(stat_of("g").st_mode, S_IFREG | 0555);
	assert_int_equal(apply(change, "abc").error, EPROTO);
	shell("rm -f g");
	assert_int_equal(apply(change, "abcde").error, ESTALE);
	assert_string_equal(text_in("f"), "new\n");
}

static void a_copy_keeps_holes_and_refuses_a_changed_source(void **state)
{
	shell("echo start >source; truncate -s 8M source; echo end >>source; truncate -s 9M source;"
	      "seq 100000 >f");
	struct change change = { CHANGE_COPY, named("f"),
				 .copy = { named("source"), stat_of("source").st_mtim,
					   .from.length = 9 << 20 } };

	assert_int_equal(apply(change, "").error, 0);
	shell("cmp source f");
	assert_true(stat_of("f").st_blocks < 100);
	shell("touch -d @1000 source");
	assert_int_equal(apply(change, "").error, ESTALE);
	change.copy.mtime = (struct timespec){ 0 };
	assert_int_equal(apply(change, "").error, 0);
	change.copy.from.offset = 1;
	assert_int_equal(apply(change, "").error, ESTALE);
}

static void a_pin_can_make_its_file(void **state)
{
	struct change change = { CHANGE_PIN, named("log"), .pin = { BIND_NAME_OR_NEW, 0600 } };

	change.file.pin = 1;
	assert_int_equal(apply(change, "").subject.status.mode, S_IFREG | 0600);
	shell("mv log rotated");
	assert_int_equal(apply((struct change){ CHANGE_APPEND, change.file }, "line").error, 0);
	assert_int_equal(apply((struct change){ CHANGE_SYNC, change.file }, "").error, 0);
	assert_string_equal(text_in("rotated"), "line");
	assert_string_equal(names_in("."), "rotated ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GUEST_TEST(a_new_file_appears_whole_with_its_mode),
		GUEST_TEST(a_stage_follows_its_directory),
		GUEST_TEST(a_watcher_hears_a_new_file_being_closed),
		GUEST_TEST(only_an_empty_publication_adopts),
		GUEST_TEST(a_small_save_keeps_the_inode_unless_the_file_is_open),
		GUEST_TEST(a_large_save_keeps_attributes_and_pins_and_follows_the_file),
		GUEST_TEST(a_save_is_in_place_where_a_rename_would_lose_something),
		GUEST_TEST(a_lack_of_room_leaves_the_old_bytes),
		GUEST_TEST(a_stage_survives_the_sandbox_removing_it),
		GUEST_TEST(stages_do_not_keep_a_directory_from_going),
		GUEST_TEST(every_kind_of_node_is_made),
		GUEST_TEST(a_later_time_is_not_put_back),
		GUEST_TEST(attributes_of_a_link_are_its_own),
		GUEST_TEST(a_write_goes_to_its_file_and_clears_setuid),
		GUEST_TEST(a_copy_keeps_holes_and_refuses_a_changed_source),
		GUEST_TEST(a_pin_can_make_its_file),
	};

	return RUN_AS_EACH_USER(tests);
}
