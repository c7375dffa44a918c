#include "files.h"

#include "batches.h"
#include "look.h"
#include "sweep.h"
#include "transfer.h"

/* Seconds of silence for which the mount counts as in use. */
#define IN_USE (2 * HEARTBEAT_INTERVAL)

struct guest_files {
	struct holdings holdings;
	struct batches *batches;
};

struct guest_files *guest_files_new(const struct premises *premises)
{
	struct guest_files *files = NEW(struct guest_files);
	struct holdings *holdings = &files->holdings;

	holdings->premises = premises;
	holdings->directories = directories_new();
	holdings->pins = pins_new();
	holdings->stages = stages_new(premises, holdings->directories);
	files->batches = batches_new(holdings);
	return files;
}

void guest_files_free(struct guest_files *files)
{
	batches_free(files->batches);
	stages_free(files->holdings.stages);
	pins_free(files->holdings.pins);
	directories_free(files->holdings.directories);
	free(files);
}

int guest_files_serve(struct guest_files *files, enum request_kind kind, struct errand *errand)
{
	const struct holdings *holdings = &files->holdings;

	switch (kind) {
	case REQUEST_LOOK:
		return serve_look(holdings, errand);
	case REQUEST_XATTRS:
		return serve_xattrs(holdings, errand);
	case REQUEST_SPACE:
		return serve_space(holdings, errand);
	case REQUEST_MOUNTS:
		return serve_mounts(holdings->premises, errand);
	case REQUEST_READ:
		return serve_read(holdings, errand);
	case REQUEST_SEEK:
		return serve_seek(holdings, errand);
	case REQUEST_STAGE:
		return serve_stage(holdings, errand);
	case REQUEST_CHANGE:
		return serve_change(files->batches, errand);
	default:
		return -EPROTO;
	}
}

bool guest_files_tick(struct guest_files *files, double silence)
{
	bool has_stages = stages_tick(files->holdings.stages);

	directories_prune(files->holdings.directories);
	if (silence < IN_USE)
		batches_tick(files->batches);
	return has_stages || pins_are_held(files->holdings.pins);
}

void guest_files_goodbye(struct guest_files *files)
{
	stages_drop_all(files->holdings.stages);
}
