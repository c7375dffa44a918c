#include "apply.h"

#include <fcntl.h>

#include <e2bfs/base/text.h>

#include "content.h"
#include "events/lookout.h"
#include "lock_table.h"
#include "metadata.h"
#include "names.h"
#include "publish.h"
#include "status.h"
#include "sweep.h"

static int apply_unpin(struct step *step)
{
	pin_table_remove(step->holdings->pins, step->change->file.pin, true);
	return 0;
}

static int apply_drop_stage(struct step *step)
{
	if (step->change->file.stage)
		stages_drop(step->holdings->stages, &step->change->file);
	return 0;
}

static int apply_sweep(struct step *step)
{
	const char *mount_id = step->change->sweep.mount_id;

	if (streq(mount_id, step->holdings->premises->mount_id))
		stages_drop_all(step->holdings->stages); /* The rest goes with the goodbye. */
	else
		sweep_mount(mount_id);
	return 0;
}

static int apply_unlock(struct step *step)
{
	lock_table_unlock(step->holdings->locks, &step->change->unlock);
	return 0;
}

static int (*const appliers[CHANGE_KINDS])(struct step *step) = {
	[CHANGE_MAKE] = apply_make,
	[CHANGE_LINK] = apply_link,
	[CHANGE_REMOVE] = apply_remove,
	[CHANGE_RENAME] = apply_rename,
	[CHANGE_PUBLISH] = apply_publish,
	[CHANGE_WRITE] = apply_write,
	[CHANGE_APPEND] = apply_append,
	[CHANGE_RESIZE] = apply_resize,
	[CHANGE_ALLOCATE] = apply_allocate,
	[CHANGE_COPY] = apply_copy,
	[CHANGE_ATTRIBUTES] = apply_attributes,
	[CHANGE_SET_XATTR] = apply_set_xattr,
	[CHANGE_REMOVE_XATTR] = apply_remove_xattr,
	[CHANGE_SYNC] = apply_sync,
	[CHANGE_PIN] = apply_pin,
	[CHANGE_UNPIN] = apply_unpin,
	[CHANGE_DROP_STAGE] = apply_drop_stage,
	[CHANGE_SWEEP] = apply_sweep,
	[CHANGE_UNLOCK] = apply_unlock,
};

int apply_change(struct step *step)
{
	return appliers[step->change->kind](step);
}

void tidy_after(const struct holdings *holdings, const struct change *change)
{
	if (change->kind == CHANGE_PUBLISH && change->publish.stage.stage)
		stages_drop(holdings->stages, &change->publish.stage);
}

static struct sighting report_file(const struct step *step, int fd, struct sight *sight)
{
	if (fd < 0 || sight_at(fd, "", sight) < 0)
		return (struct sighting){ 0 };
	directories_hold(step->holdings->directories, fd, "", &sight->sighting.status);
	lookout_watch(step->holdings->lookout, fd, "", &sight->sighting.status, INTEREST_ENTERED);
	return sight->sighting;
}

static void report_subject(struct step *step, unsigned reports, struct sight *sight,
			   struct outcome *outcome)
{
	const struct file_status *status = &outcome->subject.status;

	outcome->subject = report_file(step, step->subject.fd, sight);
	outcome->ctime_before = step->ctime_before;
	if (!(reports & REPORT_FINGERPRINT) || !S_ISREG(status->mode) || !status->size ||
	    status->traits & TRAIT_UNSIZED)
		return;

	step->subject.was_open = false;
	AUTO_CLOSE int fd = found_open(&step->subject, O_RDONLY);
	if (fd >= 0)
		fingerprint_take(fd, status->size, &outcome->fingerprint);
}

void report_step(struct step *step, unsigned reports, struct buf *outcomes)
{
	struct outcome outcome = { 0 };
	struct sight subject, directories[COUNT_OF(step->directories)];

	for (size_t i = 0; i < COUNT_OF(directories); i++) {
		const struct step_directory *directory = &step->directories[i];
		if (directory->changed && directory->fd >= 0)
			step_date(step, directory->fd, directory->mtime_before);
	}

	outcome.stamp = stamp_now();
	if (reports & REPORT_SUBJECT)
		report_subject(step, reports, &subject, &outcome);
	for (size_t i = 0; i < COUNT_OF(directories) && reports & REPORT_DIRECTORIES; i++)
		outcome.directories[i] =
			report_file(step, step_directory(step, (int)i), &directories[i]);
	wire_outcome(WIRE_WRITER(outcomes), &outcome);
}
