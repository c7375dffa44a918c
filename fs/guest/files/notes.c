#include "notes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#include "descriptor.h"

#define NOTE "note"

struct hidden_name hidden_name_of(const char *mount_id, uint64_t number)
{
	struct hidden_name name;

	snprintf(name.text, sizeof(name.text), HIDDEN_PREFIX "%s-%" PRIx64, mount_id, number);
	return name;
}

bool is_hidden_name_of(const char *mount_id, const char *name, uint64_t *number)
{
	if (!is_hidden_name(name) || !starts_with(name + strlen(HIDDEN_PREFIX), mount_id))
		return false;
	*number = strtoull(strrchr(name, '-') + 1, NULL, 16);
	return true;
}

static char *note_path(const char *records, const char *name)
{
	return xasprintf("%s/" NOTE "%s", records, name);
}

void note_write(const char *records, const char *name, int directory)
{
	AUTO_FREE char *parent = present_path(directory);

	if (!parent)
		return;

	AUTO_FREE char *note = note_path(records, name);
	AUTO_FREE char *path = xasprintf("%s/%s", parent, name);
	AUTO_CLOSE int fd = open(note, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	/* Not emptied first, so that it never says nothing. Readers stop at the NUL. */
	if (fd >= 0 && write_all(fd, path, strlen(path) + 1) == 0)
		or_errno(ftruncate(fd, (off_t)strlen(path)));
}

int note_open_directory(const char *records, const char *name)
{
	AUTO_FREE char *note = note_path(records, name);
	char path[PATH_MAX + NAME_MAX];

	if (read_small_file(note, path, sizeof(path)) <= 0 || *path != '/')
		return -ENOENT;
	strrchr(path, '/')[1] = '\0';
	return open_directory_path(AT_FDCWD, path);
}

void note_remove(const char *records, const char *name)
{
	AUTO_FREE char *note = note_path(records, name);

	unlink(note);
}

void notes_sweep(const char *records, const char *mount_id)
{
	AUTO_DIR *entries = opendir(records);
	uint64_t number;

	for (const struct dirent *entry; entries && (entry = next_entry(entries));) {
		const char *name = entry->d_name + strlen(NOTE);
		if (!starts_with(entry->d_name, NOTE) ||
		    !is_hidden_name_of(mount_id, name, &number))
			continue;
		AUTO_CLOSE int directory = note_open_directory(records, name);
		if (directory >= 0)
			unlinkat(directory, name, 0);
	}
}
