#include "leftovers.h"

#include <inttypes.h>

#include <e2bfs/base/task.h>

#include "../cache/address.h"
#include "../queue/queue.h"

/* Four numbers: machine, process, its start, and chance. */
#define ID_FORMAT "%08" PRIx32 "%08x%08" PRIx32 "%04x"
/* Whether another machine's mount is alive cannot be known. Its files go after this many seconds.
 */
#define ABANDONED_AFTER (7L * 24 * 3600)
#define MOST_SWEEPS 1024

char *new_mount_id(void)
{
	return xasprintf(ID_FORMAT, task_realm(), (unsigned)getpid(), task_start_time(getpid()),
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
	if (id_field(id, 0) == task_realm())
		return task_start_time((pid_t)id_field(id, 1)) != id_field(id, 2);
	return last_sign_of_life < time(NULL) - ABANDONED_AFTER;
}

void sweep_if_abandoned(struct node *directory, const char *name, time_t changed)
{
	struct files *files = directory->files;

	if (!is_dead(name + strlen(HIDDEN_PREFIX), changed) || queue_length(files) > MOST_SWEEPS)
		return;

	AUTO_ADDRESS address = address_of_name(directory, name);
	struct change change = { .kind = CHANGE_REMOVE, .file = address.ref };
	queue_hurry(files, queue_submit_chore(files, record_new(&change, directory)));
}

void sweep_dead_mounts(struct call *call, struct files *files)
{
	struct question question = { .kind = REQUEST_MOUNTS, .limit = MIB };
	AUTO_ANSWER answer = { 0 };

	if (files_ask(call, files, &question, &answer) < 0)
		return;

	struct wire wire = wire_reader(answer.body.data, answer.body.length);
	for (size_t count = 0; wire_has_more(&wire) && count < MOST_SWEEPS; count++) {
		struct other_mount mount = { 0 };
		wire_other_mount(&wire, &mount);
		if (wire.broken || !is_dead(mount.id, mount.last_used.tv_sec))
			continue;
		struct change change = { .kind = CHANGE_SWEEP, .sweep.mount_id = mount.id };
		queue_submit_chore(files, record_new(&change, NULL));
	}
}
