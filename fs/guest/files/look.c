#include "look.h"

#include <sys/param.h>
#include <sys/xattr.h>

#include <e2bfs/base/text.h>
#include <e2bfs/wire/looks.h>

#include "descriptor.h"
#include "events/lookout.h"
#include "filesystem.h"
#include "status.h"

/* What is held in memory, in bytes, however large a directory is. */
#define PENDING_BYTES (64UL << 10)
#define NAME_BYTES (256UL << 10)
#define SUBDIRECTORY_BYTES (64UL << 10)

struct look {
	const struct holdings *holdings;
	struct errand *errand;
	size_t spare;
	struct buf pending; /* The end of the reply's body. */
	int failure;
	struct sight sight;
};

/* One directory, while it is being listed. */
struct listing {
	const struct look_item *item;
	int directory;
	struct view view;

	DIR *entries;
	const char *local_path; /* NULL if it is on a server, or too long. */
	struct buf names;       /* The next few: each is a d_type, the name and a NUL. */
	size_t count;
	uint64_t digest;
	struct buf subdirectories; /* Each is ended by a NUL. */
};

static void flush(struct look *look)
{
	if (!look->failure)
		look->failure = errand_add(look->errand, look->pending.data, look->pending.length);
	if (!look->failure && look->errand->call.cancelled)
		look->failure = -EAGAIN;
	buf_truncate(&look->pending, 0);
}

static uint64_t position(const struct look *look)
{
	return look->errand->length + look->pending.length;
}

static void go_back(struct look *look, uint64_t earlier)
{
	if (earlier < look->errand->length)
		errand_rewind(look->errand, earlier);
	buf_truncate(&look->pending, MIN(earlier - look->errand->length, look->pending.length));
}

static void add_view(struct look *look, struct view *view)
{
	wire_view(WIRE_WRITER(&look->pending), view);
	if (look->pending.length >= PENDING_BYTES)
		flush(look);
}

/* With what was last sighted. An empty name ends the entries. */
static void add_entry(struct look *look, const char *name)
{
	wire_view_entry(WIRE_WRITER(&look->pending),
			&(struct view_entry){ name, look->sight.sighting });
	if (look->pending.length >= PENDING_BYTES)
		flush(look);
}

static int sight_and_hold(struct look *look, int fd, const char *name)
{
	int r = sight_at(fd, name, &look->sight);
	const struct file_status *status = &look->sight.sighting.status;

	if (r < 0)
		return r;
	directories_hold(look->holdings->directories, fd, name, status);
	lookout_watch(look->holdings->lookout, fd, name, status,
		      *name ? INTEREST_GLIMPSED : INTEREST_ENTERED);
	return 0;
}

static void begin_view(struct look *look, int directory, struct view *view)
{
	view->error = directory < 0 ? -directory : -sight_and_hold(look, directory, "");
	if (view->error)
		return;
	view->sighting = look->sight.sighting;
	view->sighting.target = "";
}

/* Replaces the names with the next few. Returns their number, or a negative errno. */
static int gather_names(struct listing *listing)
{
	int count = 0;

	buf_truncate(&listing->names, 0);
	for (; listing->names.length < NAME_BYTES; count++) {
		const struct dirent *entry = next_entry(listing->entries);
		if (!entry)
			return errno ? -errno : count;
		buf_putc(&listing->names, (char)entry->d_type);
		buf_add(&listing->names, entry->d_name, strlen(entry->d_name) + 1);
	}
	return count;
}

/* Gathers the first names, and counts all, or enough to know that they are more than `most`. */
static ssize_t count_names(struct listing *listing, size_t most)
{
	ssize_t count = gather_names(listing);

	if (count < 0 || listing->names.length < NAME_BYTES)
		return count;

	long resume = telldir(listing->entries);
	while ((size_t)count <= most && next_entry(listing->entries))
		count++;
	seekdir(listing->entries, resume);
	return count;
}

static void list_entry(struct look *look, struct listing *listing, int type, const char *name)
{
	struct sighting *sighting = &look->sight.sighting;

	int r = sight_in_passing(listing->directory, listing->local_path, name, &look->sight);
	if (r == -ENOENT)
		return;
	if (r < 0) {
		/* Such as the mount point of a server that has died. */
		sighting->stamp = stamp_now();
		sighting->status = (struct file_status){
			.mode = type == DT_DIR ? S_IFDIR : S_IFREG,
			.links = 1,
		};
	}

	directories_hold(look->holdings->directories, listing->directory, name, &sighting->status);
	add_entry(look, name);
	listing->count++;
	listing->digest += entry_digest(name, &sighting->status);

	const struct file_id *id = &sighting->status.id, *above = &listing->view.sighting.status.id;
	if (!S_ISDIR(sighting->status.mode) || id->mount != above->mount ||
	    id->device != above->device)
		return;
	lookout_watch(look->holdings->lookout, listing->directory, name, &sighting->status,
		      INTEREST_GLIMPSED);
	if (listing->item->descends && listing->subdirectories.length < SUBDIRECTORY_BYTES)
		buf_add(&listing->subdirectories, name, strlen(name) + 1);
}

static int list_entries(struct look *look, struct listing *listing)
{
	const struct buf *names = &listing->names;
	int r = 0;

	while (r >= 0 && !look->failure && listing->count <= listing->item->most_entries) {
		for (size_t at = 0; at < names->length; at += strlen(names->data + at + 1) + 2)
			list_entry(look, listing, names->data[at], names->data + at + 1);
		if (names->length < NAME_BYTES)
			break;
		r = gather_names(listing);
	}
	add_entry(look, "");
	return MIN(r, 0);
}

/* Returns the coverage, or a negative errno. What it adds stands only if that is COVERAGE_ALL. */
static int cover(struct look *look, struct listing *listing)
{
	const struct look_item *item = listing->item;
	size_t room = item->optional ? MIN(look->spare, item->most_entries) : item->most_entries;
	AUTO_DIR *entries = listing->entries = open_entries(listing->directory);

	if (!entries)
		return -errno;

	ssize_t count = count_names(listing, item->digest ? item->most_entries : room);
	if (count < 0)
		return (int)count;
	if ((size_t)count > item->most_entries)
		return COVERAGE_TOO_MANY;
	if ((size_t)count > room && !item->digest)
		return COVERAGE_NONE;

	AUTO_FREE char *path =
		is_remote(listing->directory) ? NULL : present_path(listing->directory);
	listing->local_path = path;
	listing->view.coverage = COVERAGE_ALL;
	add_view(look, &listing->view);
	int r = list_entries(look, listing);
	if (r < 0)
		return r;
	if (listing->count > item->most_entries)
		return COVERAGE_TOO_MANY;
	if (item->digest && item->digest == listing->digest)
		return COVERAGE_UNCHANGED;
	return listing->count > room ? COVERAGE_NONE : COVERAGE_ALL;
}

static void list(struct look *look, const struct look_item *item, int directory, struct view view)
{
	struct listing listing = { .item = item, .directory = directory, .view = view };
	uint64_t start = position(look);

	begin_view(look, directory, &listing.view);
	int r = listing.view.error ? -listing.view.error : cover(look, &listing);
	AUTO_BUF below = listing.subdirectories;
	buf_free(&listing.names);

	if (r == COVERAGE_ALL && item->optional)
		look->spare -= MIN(MAX(listing.count, 1), look->spare);
	if (r != COVERAGE_ALL) {
		go_back(look, start);
		listing.view.error = -MIN(r, 0);
		listing.view.coverage = MAX(r, COVERAGE_NONE);
		if (view.depth == 0)
			add_view(look, &listing.view);
	}
	if ((r != COVERAGE_ALL && r != COVERAGE_UNCHANGED) || view.depth == DEEPEST_VIEW)
		return;

	const struct look_item further = { .most_entries = item->most_entries,
					   .optional = true,
					   .descends = true };
	for (size_t at = 0; at < below.length && look->spare && !look->failure;) {
		const char *name = below.data + at;
		AUTO_CLOSE int subdirectory = open_directory_path(directory, name);
		list(look, &further, subdirectory,
		     (struct view){ .depth = view.depth + 1, .name = name });
		at += strlen(name) + 1;
	}
}

static void look_up(struct look *look, int directory, const char *name)
{
	struct view view = { 0 };

	begin_view(look, directory, &view);
	if (view.error || !*name) {
		add_view(look, &view);
		return;
	}

	int r = sight_and_hold(look, directory, name);
	if (r < 0 && r != -ENOENT) {
		view.error = -r;
		add_view(look, &view);
		return;
	}

	view.coverage = COVERAGE_NAME;
	add_view(look, &view);
	if (r == 0)
		add_entry(look, name);
	add_entry(look, "");
}

int serve_look(const struct holdings *holdings, struct errand *errand)
{
	struct look look = { .holdings = holdings, .errand = errand };
	struct wire *arguments = &errand->arguments;

	look.spare = wire_number(arguments, 0, SIZE_MAX);
	for (size_t i = 0; i < MOST_LOOK_ITEMS && wire_has_more(arguments) && !look.failure; i++) {
		struct look_item item = { 0 };
		wire_look_item(arguments, &item);
		if (arguments->broken)
			break;

		AUTO_CLOSE int directory =
			directories_open(holdings->directories, &item.place.directory);
		if (item.lists)
			list(&look, &item, directory, (struct view){ 0 });
		else
			look_up(&look, directory, item.place.name);
	}
	flush(&look);
	buf_free(&look.pending);
	return look.failure ?: errand_check_arguments(errand);
}

int serve_xattrs(const struct holdings *holdings, struct errand *errand)
{
	struct file_ref ref = { 0 };
	AUTO_FOUND(file);

	wire_file_ref(&errand->arguments, &ref);
	int r = errand_check_arguments(errand);
	if (r == 0)
		r = find_to_read(holdings, &ref, BIND_SAME, &file);
	if (r < 0)
		return r;

	struct fd_path path = fd_path(file.fd);
	AUTO_FREE char *names = xmalloc(XATTR_LIST_MAX);
	AUTO_FREE char *value = xmalloc(XATTR_SIZE_MAX);
	AUTO_BUF all = { 0 };
	ssize_t length = listxattr(path.text, names, XATTR_LIST_MAX);
	if (length < 0 && errno != EOPNOTSUPP)
		return -errno;

	for (const char *name = names; name < names + MAX(length, 0); name += strlen(name) + 1) {
		if (!is_shared_xattr(name))
			continue;
		ssize_t size = getxattr(path.text, name, value, XATTR_SIZE_MAX);
		if (size >= 0)
			wire_xattr(WIRE_WRITER(&all), &(struct xattr){ name, { value, size } });
		if (all.length > LONGEST_XATTRS)
			return fail(&errand->call, -E2BIG, "its extended attributes are too long");
	}
	return errand_add(errand, all.data, all.length);
}

int serve_space(const struct holdings *holdings, struct errand *errand)
{
	struct directory_ref ref = { 0 };
	struct statvfs space;

	wire_directory_ref(&errand->arguments, &ref);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;

	AUTO_CLOSE int directory = directories_open(holdings->directories, &ref);
	if (directory < 0)
		return directory;
	if (fstatvfs(directory, &space) < 0)
		return -errno;
	wire_space(WIRE_WRITER(&errand->reply), &space);
	return 0;
}
