#include "step.h"

#include <fcntl.h>

#include "descriptor.h"
#include "status.h"

void step_intend(struct step *step, struct intent intent)
{
	receipt_intend(step->line, intent);
}

int step_find(struct step *step, enum binding binding)
{
	int r = find_to_change(step->holdings, &step->change->file, binding, &step->subject);

	if (r == 0)
		step->ctime_before = step->subject.status.ctime;
	return r;
}

int step_take(struct step *step, int directory, const char *name)
{
	return found_take(&step->subject, open_path(directory, name));
}

static const struct place *place_of(const struct change *change, int which)
{
	if (which == OF_SUBJECT)
		return &change->file.place;
	if (change->kind == CHANGE_LINK)
		return &change->link.to;
	return change->kind == CHANGE_RENAME ? &change->rename.to : NULL;
}

int step_directory(struct step *step, int which)
{
	const struct place *place = place_of(step->change, which);
	struct step_directory *directory = &step->directories[which];
	struct stat status;

	if (directory->fd >= 0)
		return directory->fd;
	if (!place)
		return -ENOENT;

	int fd = directories_open(step->holdings->directories, &place->directory);
	if (fd < 0)
		return fd;
	directory->fd = fd;
	if (step->change->time.tv_sec && fstat(fd, &status) == 0)
		directory->mtime_before = status.st_mtim;
	return fd;
}

void step_date(const struct step *step, int fd, struct timespec mtime_before)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, step->change->time };

	if (times[1].tv_sec && compare_times(mtime_before, times[1]) <= 0)
		utimensat(AT_FDCWD, fd_path(fd).text, times, 0);
}

void step_close(struct step *step)
{
	found_close(&step->subject);
	for (size_t i = 0; i < COUNT_OF(step->directories); i++)
		closep(&step->directories[i].fd);
}
