#include "hidden.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include <e2bfs/base/localfs.h>

#include "listing.h"
#include "queue.h"

#define PREFIX ".e2bfs-"
#define HEXADECIMAL "0123456789abcdef"
/* A mount's ID is four numbers in hexadecimal: machine, process, its start, and chance. */
#define ID_LENGTH 28
#define ID_FORMAT "%08" PRIx32 "%08x%08" PRIx32 "%04x"
/* Whether another machine's mount is alive cannot be known. Its files go after this many seconds.
 */
#define ABANDONED_AFTER (7L * 24 * 3600)
#define MOUNT_LIST_LIMIT MIB
#define MOST_SWEEPS 1024
#define PATIENCE 3.0 /* Seconds for which sweeping may hold up a mount. */
#define START_TIME_FIELD 22

extern const char guest_read_sh[];

/* Names this boot and this PID namespace, within which a process can be looked up. */
static uint32_t machine_id(void)
{
	char boot[64];
	struct stat namespace = { 0 };

	read_small_file("/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	stat("/proc/self/ns/pid", &namespace);
	return (uint32_t)hash_text(boot, namespace.st_ino);
}

/* 0 if there is no such process, or it has died. */
static uint32_t start_time(unsigned pid)
{
	char path[32], text[1024];

	snprintf(path, sizeof(path), "/proc/%u/stat", pid);
	read_small_file(path, text, sizeof(text));

	const char *at = strrchr(text, ')');
	if (!at || starts_with(at, ") Z"))
		return 0;
	for (int field = 2; at && field < START_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	return at ? (uint32_t)strtoull(at, NULL, 10) : 0;
}

char *new_mount_id(void)
{
	return xasprintf(ID_FORMAT, machine_id(), (unsigned)getpid(), start_time(getpid()),
			 (unsigned)(random_u64() & 0xffff));
}

static uint32_t id_field(const char *id, size_t index)
{
	char digits[9] = "";

	memcpy(digits, id + 8 * index, 8);
	return (uint32_t)strtoul(digits, NULL, 16);
}

static bool is_dead(const char *id, time_t last_sign_of_life)
{
	if (id_field(id, 0) == machine_id())
		return start_time(id_field(id, 1)) != id_field(id, 2);
	return last_sign_of_life < time(NULL) - ABANDONED_AFTER;
}

char *hidden_name(struct files *files)
{
	return xasprintf(PREFIX "%s-%llx", files->mount_id, ++files->next_name);
}

bool is_old_hidden_name(const char *name)
{
	if (!starts_with(name, PREFIX))
		return false;

	const char *id = name + strlen(PREFIX);
	return strspn(id, HEXADECIMAL) == ID_LENGTH && id[ID_LENGTH] == '-' &&
	       id[ID_LENGTH + 1 + strspn(id + ID_LENGTH + 1, HEXADECIMAL)] == '\0';
}

void add_hidden_litter(struct buf *litter, const struct node *hidden)
{
	AUTO_FREE char *path = node_path(hidden);

	buf_printf(litter, "%s%c%s/note%s%c", path, '\0', hidden->files->control_directory,
		   strrchr(path, '/') + 1, '\0');
}

static struct change *housekeeping(const char *function, const char *argument)
{
	struct change *change = change_new("remove", xstrdup(argument));

	script_call(&change->step, function, argument, NULL);
	change->quiet = change->repeatable = true;
	return change;
}

void hidden_discard(struct node *hidden)
{
	if (!hidden->gone && !hidden->unborn) {
		AUTO_FREE char *path = node_path(hidden);
		struct change *change = housekeeping("remove_hidden", path);
		add_hidden_litter(&change->litter, hidden);
		change->affects_links = hidden->status.links > 1;
		queue_hurry(hidden->files, queue_submit(hidden->files, change));
	}
	hidden->removed = true;
	node_detach(hidden);
}

void sweep_if_abandoned(struct node *directory, const char *name, time_t changed)
{
	struct files *files = directory->files;
	const char *id = name + strlen(PREFIX);

	/* One of ours is astray if its directory was moved in the sandbox. */
	bool abandoned = starts_with(id, files->mount_id)
				 ? !node_child(directory, name) && files->queue.length == 0
				 : is_dead(id, changed);
	if (!abandoned || files->queue.length > MOST_SWEEPS)
		return;

	AUTO_FREE char *path = node_child_path(directory, name);
	queue_submit(files, housekeeping("remove_hidden", path));
}

static void sweep_dead_mounts(struct call *call, struct files *files)
{
	AUTO_BUF script = { 0 };
	AUTO_BUF output = { 0 };

	script_begin(&script, guest_read_sh);
	script_call(&script, "list_mounts", files->guest->control, NULL);
	if (files_ask(call, files, &script, &output, MOUNT_LIST_LIMIT) < 0)
		return;

	for (char *rest = output.data, *line; (line = strsep(&rest, "\n"));) {
		char *id;
		time_t used = strtoll(line, &id, 10);
		if (*id++ != ' ' || strspn(id, HEXADECIMAL) != ID_LENGTH || !is_dead(id, used))
			continue;
		id[ID_LENGTH] = '\0';
		queue_hurry(files, queue_submit(files, housekeeping("sweep_mount", id)));
	}
}

struct chore {
	struct call call;
	double deadline;
};

static bool is_overdue(struct call *call)
{
	return monotonic_now() > CONTAINER_OF(call, struct chore, call)->deadline;
}

void sweep_at_start(struct files *files)
{
	struct chore chore = { { .abandoned = is_overdue }, monotonic_now() + PATIENCE };

	/* The first batch writes the receipt, which may not fit once the disk has filled up. */
	queue_hurry(files, queue_submit(files, housekeeping(":", files->parts_directory)));
	sweep_dead_mounts(&chore.call, files);
	fetch_status(&chore.call, files->root); /* While that batch is on its way. */
	queue_await(&chore.call, files, files->queue.submitted);
}

uint64_t sweep_at_end(struct files *files)
{
	return queue_submit(files, housekeeping("sweep_mount", files->mount_id));
}
