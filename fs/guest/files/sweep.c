#include "sweep.h"

#include <fcntl.h>

#include <e2bfs/base/text.h>
#include <e2bfs/wire/looks.h>

#include "../attach.h"
#include "descriptor.h"
#include "notes.h"
#include "receipt.h"
#include "status.h"

#define MOST_MOUNTS 4096

struct census {
	const char *own_id;
	size_t count;
	struct {
		char id[MOUNT_ID_LENGTH + 1];
		struct timespec last_used;
	} mounts[MOST_MOUNTS];
};

static void count_sign_of_life(struct census *census, const char *id, struct timespec time)
{
	size_t i = 0;

	while (i < census->count && !streq(census->mounts[i].id, id))
		i++;
	if (i == MOST_MOUNTS)
		return;
	if (i == census->count)
		strcpy(census->mounts[census->count++].id, id);
	if (compare_times(time, census->mounts[i].last_used) > 0)
		census->mounts[i].last_used = time;
}

static void count_mounts(void *context, const char *path)
{
	struct census *census = context;
	AUTO_DIR *entries = opendir(path);
	struct stat status;

	for (const struct dirent *entry; entries && (entry = next_entry(entries));) {
		const char *id = entry->d_name;
		if (!is_mount_id(id) || streq(id, census->own_id))
			continue;

		AUTO_FREE char *receipt = xasprintf("%s/" RECEIPT, id);
		if (fstatat(dirfd(entries), receipt, &status, AT_SYMLINK_NOFOLLOW) == 0 ||
		    fstatat(dirfd(entries), id, &status, AT_SYMLINK_NOFOLLOW) == 0)
			count_sign_of_life(census, id, status.st_mtim);
	}
}

int serve_mounts(const struct premises *premises, struct errand *errand)
{
	AUTO_FREE struct census *census = NEW(struct census);
	AUTO_BUF body = { 0 };

	census->own_id = premises->mount_id;
	each_mounts_directory(count_mounts, census);
	for (size_t i = 0; i < census->count; i++)
		wire_other_mount(
			WIRE_WRITER(&body),
			&(struct other_mount){ census->mounts[i].id, census->mounts[i].last_used });
	int r = errand_check_arguments(errand);
	if (r == 0)
		r = errand_add(errand, body.data, body.length);
	return r;
}

static void sweep_in(void *context, const char *path)
{
	const char *const *mount_id = context;
	AUTO_FREE char *records = xasprintf("%s/%s", path, *mount_id);

	notes_sweep(records, *mount_id);
	remove_tree(records);
}

void sweep_mount(const char *mount_id)
{
	dismiss(mount_id);
	each_mounts_directory(sweep_in, &mount_id);
}
