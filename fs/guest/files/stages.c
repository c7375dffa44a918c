#include "stages.h"

#include <fcntl.h>
#include <stdio.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "descriptor.h"
#include "notes.h"
#include "retired.h"
#include "status.h"

#define GUARDS 16

struct stage {
	struct list link;
	uint64_t number;
	struct hidden_name name;
	struct file_id id;
	int fd, directory;
	char *noted; /* The directory's path, as the note has it. May be NULL. */
};

struct stages {
	const struct premises *premises;
	struct directories *directories;
	pthread_mutex_t guards[GUARDS];

	pthread_mutex_t lock;
	struct list all;
	struct retired gone;
};

struct stages *stages_new(const struct premises *premises, struct directories *directories)
{
	struct stages *stages = NEW(struct stages);

	stages->premises = premises;
	stages->directories = directories;
	for (size_t i = 0; i < GUARDS; i++)
		pthread_mutex_init(&stages->guards[i], NULL);
	pthread_mutex_init(&stages->lock, NULL);
	list_init(&stages->all);
	return stages;
}

static void forget(struct stage *stage)
{
	list_remove(&stage->link);
	close(stage->fd);
	close(stage->directory);
	free(stage->noted);
	free(stage);
}

void stages_free(struct stages *stages)
{
	LIST_EACH(stage, &stages->all, struct stage, link)
		forget(stage);
	free(stages);
}

pthread_mutex_t *stages_guard(struct stages *stages, uint64_t number)
{
	return &stages->guards[number % GUARDS];
}

static struct stage *with_number(struct stages *stages, uint64_t number)
{
	LIST_EACH(stage, &stages->all, struct stage, link)
		if (stage->number == number)
			return stage;
	return NULL;
}

static void keep_note(struct stages *stages, struct stage *stage)
{
	AUTO_FREE char *path = present_path(stage->directory);

	if (!path || (stage->noted && streq(path, stage->noted)))
		return;
	note_write(stages->premises->records, stage->name.text, stage->directory);
	free(stage->noted);
	stage->noted = TAKE(path);
}

/* Takes the directory, which may be an error, and holds the stage if it is there. */
static int adopt(struct stages *stages, uint64_t number, int taken)
{
	struct hidden_name name = hidden_name_of(stages->premises->mount_id, number);
	AUTO_CLOSE int directory = taken;
	struct file_status status;

	if (directory < 0)
		return directory;

	AUTO_CLOSE int fd = open_path(directory, name.text);
	if (fd < 0)
		return fd;
	if (status_at(fd, "", &status) < 0 || !S_ISREG(status.mode))
		return -ESTALE;

	struct stage *stage = NEW(struct stage);
	*stage = (struct stage){ .number = number,
				 .name = name,
				 .id = status.id,
				 .fd = TAKE_FD(fd),
				 .directory = TAKE_FD(directory) };
	list_append(&stages->all, &stage->link);
	return 0;
}

static int open_spool(const struct stages *stages)
{
	make_private(stages->premises->records);
	return or_errno(open(stages->premises->records, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

/* One that is held, or that an earlier guest has left. */
static struct stage *find(struct stages *stages, const struct file_ref *ref)
{
	struct hidden_name name = hidden_name_of(stages->premises->mount_id, ref->stage);
	uint64_t number = ref->stage;

	if (is_retired(&stages->gone, number))
		return NULL;
	if (!with_number(stages, number) &&
	    adopt(stages, number, note_open_directory(stages->premises->records, name.text)) < 0 &&
	    adopt(stages, number, directories_open(stages->directories, &ref->place.directory)) < 0)
		adopt(stages, number, open_spool(stages));
	return with_number(stages, number);
}

static int make_in(struct stages *stages, uint64_t number, int taken)
{
	struct hidden_name name = hidden_name_of(stages->premises->mount_id, number);
	AUTO_CLOSE int directory = taken;

	if (directory < 0)
		return directory;

	note_write(stages->premises->records, name.text, directory);
	AUTO_CLOSE int fd = or_errno(
		openat(directory, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
	if (fd < 0) {
		note_remove(stages->premises->records, name.text);
		return fd;
	}
	return adopt(stages, number, TAKE_FD(directory));
}

static int make(struct stages *stages, const struct file_ref *ref)
{
	int r = make_in(stages, ref->stage,
			directories_open(stages->directories, &ref->place.directory));

	if (r == -EACCES || r == -EPERM || r == -EROFS || r == -ENOENT || r == -ESTALE)
		return make_in(stages, ref->stage, open_spool(stages));
	return r;
}

int stages_open(struct stages *stages, const struct file_ref *ref, bool makes)
{
	LOCKED(&stages->lock);
	const struct stage *stage = find(stages, ref);

	if (!stage && makes && !ref->id.inode && !is_retired(&stages->gone, ref->stage)) {
		int r = make(stages, ref);
		if (r < 0)
			return r;
		stage = with_number(stages, ref->stage);
	}
	if (!stage || (ref->id.inode && !file_id_equal(&ref->id, &stage->id)))
		return -ESTALE;
	return duplicate(stage->fd);
}

int stages_rename(struct stages *stages, uint64_t number, int directory, const char *name,
		  unsigned flags)
{
	LOCKED(&stages->lock);
	const struct stage *stage = with_number(stages, number);

	if (!stage || !has_id(stage->directory, stage->name.text, &stage->id))
		return -EXDEV;
	return rename_at(stage->directory, stage->name.text, directory, name, flags);
}

void stages_drop(struct stages *stages, const struct file_ref *ref)
{
	struct hidden_name name = hidden_name_of(stages->premises->mount_id, ref->stage);

	LOCKED(&stages->lock);
	struct stage *stage = find(stages, ref);
	if (stage) {
		unlinkat(stage->directory, name.text, 0);
		forget(stage);
	}
	note_remove(stages->premises->records, name.text);
	retire(&stages->gone, ref->stage);
}

void stages_drop_all(struct stages *stages)
{
	LOCKED(&stages->lock);
	LIST_EACH(stage, &stages->all, struct stage, link) {
		unlinkat(stage->directory, stage->name.text, 0);
		retire(&stages->gone, stage->number);
		forget(stage);
	}
	notes_sweep(stages->premises->records, stages->premises->mount_id);
}

static bool move_up(struct stages *stages, uint64_t number, int directory, int parent)
{
	struct hidden_name name = hidden_name_of(stages->premises->mount_id, number);

	if (number == SCRATCH_NUMBER || is_retired(&stages->gone, number))
		return unlinkat(directory, name.text, 0) == 0;

	AUTO_CLOSE int new_home = duplicate(parent);
	if (new_home < 0 || renameat(directory, name.text, parent, name.text) < 0)
		return false;
	note_write(stages->premises->records, name.text, parent);

	struct stage *stage = with_number(stages, number);
	if (stage) {
		close(stage->directory);
		stage->directory = TAKE_FD(new_home);
	}
	return true;
}

bool stages_evacuate(struct stages *stages, int parent, const char *name)
{
	AUTO_CLOSE int directory = open_directory_path(parent, name);
	AUTO_DIR *entries = directory < 0 ? NULL : open_entries(directory);
	const char *mount_id = stages->premises->mount_id;
	const struct dirent *entry;
	uint64_t number;

	if (!entries)
		return false;

	LOCKED(&stages->lock);
	while ((entry = next_entry(entries)))
		if (!is_hidden_name_of(mount_id, entry->d_name, &number))
			return false;
	rewinddir(entries);
	while ((entry = next_entry(entries)))
		if (!is_hidden_name_of(mount_id, entry->d_name, &number) ||
		    !move_up(stages, number, directory, parent))
			return false;
	return true;
}

bool stages_tick(struct stages *stages)
{
	/* Whoever has the lock may be waiting for a volume, and this thread must not. */
	if (pthread_mutex_trylock(&stages->lock) != 0)
		return true;

	bool any = !list_empty(&stages->all);
	LIST_EACH(stage, &stages->all, struct stage, link)
		keep_note(stages, stage);
	pthread_mutex_unlock(&stages->lock);
	return any;
}
