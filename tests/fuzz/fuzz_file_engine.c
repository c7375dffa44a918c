/* The first half of the input chooses calls on the file engine, as a kernel might make them, and
 * the second makes up the sandbox's answers. Every call must return, and all must be freed. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/files/files.h>
#include <e2bfs/files/newsfeed.h>
#include <e2bfs/files/open_file.h>
#include <e2bfs/wire/files.h>

#include "fuzz.h"
#include "liar.h"

#define LONGEST_IO 300000
#define ROLLS_FOR_CALLS 1000
#define ROLLS_FOR_ANSWERS 20000

/* What a kernel would hold. The first node is the root. */
struct player {
	struct dice dice;
	struct call call;
	struct liar liar;
	struct files *files;
	struct node_entry nodes[12];
	struct handle {
		struct open_file *file;
		struct node *node;
		bool appends;
		uint64_t holder; /* Of its locks, or 0. */
	} handles[4];
	uint64_t holders;
};

static char bytes[LONGEST_IO];

/* Replaced at link time: the engine's clock would take most of each run, and nothing is stored. */
int __wrap_call_sleep(struct call *call, double seconds);
int __wrap_cache_directory(struct call *call, const char *name, char **out);
void __wrap_log_message(int priority, const char *format, ...);

int __wrap_call_sleep(struct call *call, double seconds)
{
	usleep(500);
	return call_check(call);
}

int __wrap_cache_directory(struct call *call, const char *name, char **out)
{
	return -ENOENT;
}

void __wrap_log_message(int priority, const char *format, ...)
{
}

/* The kernel gives these meanings of their own. */
static bool succeeds(ssize_t result)
{
	expect(result != -EINTR && result != -EAGAIN && result != -ENOSYS && result >= -EHWPOISON);
	return result >= 0;
}

/* One of that type if there is one, or with 0 of any. */
static struct node *pick_node(struct player *player, mode_t type)
{
	size_t count = COUNT_OF(player->nodes), first = roll(&player->dice, count);

	for (size_t i = 0; i < count; i++) {
		const struct node_entry *entry = &player->nodes[(first + i) % count];
		if (entry->node && (!type || (entry->attributes.stat.st_mode & S_IFMT) == type))
			return entry->node;
	}
	return NULL;
}

static void keep_node(struct player *player, int result, const struct node_entry *entry)
{
	struct node_entry *slot =
		&player->nodes[1 + roll(&player->dice, COUNT_OF(player->nodes) - 1)];

	if (!succeeds(result))
		return;
	expect(entry->attributes.stat.st_size >= 0 && entry->attributes.stat.st_blocks >= 0);
	if (slot->node)
		node_drop(slot->node);
	*slot = *entry;
}

static void unlock(struct handle *handle, bool waits)
{
	const struct unlock end = { handle->holder, .ends = true };

	if (handle->holder)
		succeeds(file_unlock(&(struct call){ 0 }, handle->file, &end, waits));
	handle->holder = 0;
}

static void release(struct handle *handle)
{
	unlock(handle, false);
	if (handle->file)
		file_release(TAKE(handle->file), true);
}

static void keep_file(struct player *player, struct handle handle)
{
	struct handle *slot = &PICK(&player->dice, player->handles);

	release(slot);
	*slot = handle;
}

static int pick_flags(struct dice *dice)
{
	static const int flags[] = {
		O_RDONLY,
		O_RDONLY,
		O_RDWR,
		O_RDWR | O_TRUNC,
		O_WRONLY | O_TRUNC,
		O_RDWR | O_APPEND,
		O_RDWR | O_EXCL,
		O_WRONLY | O_APPEND | O_TRUNC,
	};

	return PICK(dice, flags);
}

static void check_name(void *context, const char *name, ino_t inode, mode_t type)
{
	expect(*name && !strchr(name, '/') && !streq(name, ".") && !streq(name, ".."));
	expect(!is_hidden_name(name) && inode && type);
}

static void look_up(struct player *player)
{
	struct node *directory = pick_node(player, S_IFDIR);
	struct node_entry entry;

	keep_node(player, node_lookup(&player->call, directory, pick_name(&player->dice), &entry),
		  &entry);
}

static void list(struct player *player)
{
	struct node *directory = pick_node(player, S_IFDIR);
	struct node_entry entry;

	if (!succeeds(node_open_directory(&player->call, directory)))
		return;
	succeeds(node_list(&player->call, directory, check_name, NULL));
	int r = node_peek(directory, pick_name(&player->dice), &entry);
	node_close_directory(directory);
	if (r == 0)
		keep_node(player, r, &entry);
}

static void inspect(struct player *player)
{
	struct node *node = pick_node(player, 0), *link = pick_node(player, S_IFLNK);
	struct call *call = &player->call;
	AUTO_BUF text = { 0 };

	succeeds(node_getattr(call, node, &(struct attributes){ 0 }));
	succeeds(node_statfs(call, node, &(struct statvfs){ 0 }));
	succeeds(node_list_xattrs(call, node, &text));
	succeeds(node_get_xattr(call, node, ACCESS_ACL, &text));
	if (link)
		succeeds(node_readlink(call, link, &text, &text));
}

static void make(struct player *player)
{
	static const struct new_node kinds[] = { { S_IFDIR | 0755 },
						 { S_IFLNK, 0, "a" },
						 { S_IFREG | 0644 } };
	struct node *directory = pick_node(player, S_IFDIR), *file = pick_node(player, S_IFREG);
	const char *name = pick_name(&player->dice);
	struct node_entry entry;
	int r;

	if (file && one_in(&player->dice, 3))
		r = node_link(&player->call, directory, name, file, &entry);
	else
		r = node_make(&player->call, directory, name, &PICK(&player->dice, kinds), NULL,
			      &entry);
	keep_node(player, r, &entry);
}

static void unname(struct player *player)
{
	struct node *from = pick_node(player, S_IFDIR), *to = pick_node(player, S_IFDIR);
	const char *name = pick_name(&player->dice), *new_name = pick_name(&player->dice);
	unsigned how = roll(&player->dice, 5);

	if (how <= RENAME_EXCHANGE)
		succeeds(node_rename(&player->call, from, name, to, new_name, how));
	else
		succeeds(node_remove(&player->call, from, name, how % 2));
}

static void alter(struct player *player)
{
	struct node *node = pick_node(player, 0);
	struct attribute_change change = { .fields = roll(&player->dice, ALL_ATTRIBUTES + 1),
					   .mode = 0700,
					   .size = pick_size(&player->dice) };

	if (change.fields)
		succeeds(node_setattr(&player->call, node, NULL, &change,
				      &(struct attributes){ 0 }));
	if (one_in(&player->dice, 3))
		succeeds(node_set_xattr(&player->call, node, "user.a", "a", 1, 0));
	if (one_in(&player->dice, 3))
		succeeds(node_remove_xattr(&player->call, node, ACCESS_ACL));
}

static void open_old(struct player *player)
{
	struct node *node = pick_node(player, S_IFREG);
	int flags = pick_flags(&player->dice);
	struct opened opened;

	if (node && succeeds(file_open(&player->call, node, flags, &opened)))
		keep_file(player, (struct handle){ opened.file, node, flags & O_APPEND });
}

static void create(struct player *player)
{
	struct node *directory = pick_node(player, S_IFDIR);
	int flags = pick_flags(&player->dice) | O_CREAT;
	struct node_entry entry;
	struct opened opened;

	int r = file_create(&player->call, directory, pick_name(&player->dice), 0644, flags, NULL,
			    &entry, &opened);
	if (r == 0)
		keep_file(player, (struct handle){ opened.file, entry.node, flags & O_APPEND });
	keep_node(player, r, &entry);
}

static void use_file(struct player *player)
{
	struct handle *handle = &PICK(&player->dice, player->handles);
	struct open_file *file = handle->file, *other = PICK(&player->dice, player->handles).file;
	off_t some = pick_size(&player->dice), offset = pick_size(&player->dice);
	size_t size = MIN(MAX(some, 1), LONGEST_IO);
	struct call *call = &player->call;
	struct attributes attributes;
	ssize_t r = 0;

	if (!file)
		return;
	offset = MIN(offset, INT64_MAX - (off_t)size);
	switch (roll(&player->dice, 12)) {
	case 0:
	case 1:
		r = file_write(call, file, bytes, size, offset, handle->appends);
		break;
	case 2:
		r = file_getattr(call, file, &attributes);
		break;
	case 3:
		succeeds(file_seek(call, file, offset, size % 2));
		break;
	case 4:
		r = file_allocate(call, file, 0, offset, (off_t)size);
		break;
	case 5:
		r = node_setattr(call, handle->node, file,
				 &(struct attribute_change){ SET_SIZE, .size = some }, &attributes);
		break;
	case 6:
		r = other ? file_copy(call, other, 0, file, offset, size) : 0;
		break;
	case 7:
		r = file_sync(call, file);
		break;
	case 8:
		r = file_flush(call, file);
		release(handle);
		break;
	default:
		r = file_read(call, file, bytes, size, offset);
		break;
	}
	expect(!succeeds(r) || (size_t)r <= size);
}

static void use_lock(struct player *player)
{
	struct handle *handle = &PICK(&player->dice, player->handles);

	if (!handle->file || one_in(&player->dice, 3)) {
		unlock(handle, true);
		return;
	}
	if (!handle->holder)
		handle->holder = ++player->holders;

	struct lock lock = { handle->holder, .manner = roll(&player->dice, MANNERS),
			     .range = WHOLE_FILE(STRENGTH_EXCLUSIVE) };
	int r = file_lock(&player->call, handle->file, &lock);
	if (r != -EWOULDBLOCK)
		succeeds(r);
}

static void govern(struct player *player)
{
	files_expire(player->files);
	if (one_in(&player->dice, 3))
		succeeds(files_sync(&player->call, player->files, NULL));
	if (one_in(&player->dice, 3))
		succeeds(node_sync_directory(&player->call, pick_node(player, S_IFDIR)));
	if (one_in(&player->dice, 5))
		files_cancel(player->files, "/");
}

static void play(struct player *player)
{
	static void (*const moves[])(struct player *) = {
		look_up,  look_up,  look_up,  list,     inspect, make,
		unname,   alter,    open_old, open_old, create,  use_file,
		use_file, use_file, use_file, use_lock, govern,
	};

	player->nodes[0] = (struct node_entry){ files_root(player->files),
						.attributes.stat.st_mode = S_IFDIR };
	node_hold(player->nodes[0].node);
	while (player->dice.rolls < player->dice.most_rolls) {
		player->call = (struct call){ .deferred = one_in(&player->dice, 3) };
		if (one_in(&player->dice, 4))
			player->liar.has_news = true;
		PICK(&player->dice, moves)(player);
	}
	for (size_t i = 0; i < COUNT_OF(player->handles); i++)
		release(&player->handles[i]);
	for (size_t i = 0; i < COUNT_OF(player->nodes); i++)
		if (player->nodes[i].node)
			node_drop(player->nodes[i].node);
}

static void drop_trail(const struct trail *trail)
{
	for (size_t i = 0; i < trail->count; i++) {
		if (trail->steps[i].node)
			node_drop(trail->steps[i].node);
		free(trail->steps[i].name);
	}
	free(trail->steps);
}

static void drop_rumour(void *context, const struct rumour *rumour)
{
	drop_trail(&rumour->at);
	drop_trail(&rumour->from);
}

static void find_nothing(void *context, struct buf *inodes)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t half = size / 2;
	struct player player = { .dice = dice_of(data, half, ROLLS_FOR_CALLS) };
	struct budget *budget = budget_new(8 << 20);
	struct files_options options = { one_in(&player.dice, 4) ? 0 : 3600, .deltas = true };

	liar_init(&player.liar, dice_of(data + half, size - half, ROLLS_FOR_ANSWERS));
	player.files = files_new(&player.liar.channel, budget, NULL, options);
	struct newsfeed *feed =
		newsfeed_new(player.files, 1, (struct newsfeed_hooks){ drop_rumour, find_nothing });
	play(&player);
	newsfeed_free(feed);
	expect(files_stats(player.files).holders == 0);
	files_close(player.files);
	expect(budget_usage(budget).used == 0);
	budget_free(budget);
	liar_free(&player.liar);
	return 0;
}
