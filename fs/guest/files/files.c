#include "files.h"

#include "batches.h"
#include "events/bulletin.h"
#include "events/lookout.h"
#include "events/watches.h"
#include "lock_table.h"
#include "look.h"
#include "match.h"
#include "sweep.h"
#include "transfer.h"

/* Seconds of silence for which the mount counts as in use. */
#define IN_USE (2 * HEARTBEAT_INTERVAL)

struct guest_files {
	struct holdings holdings;
	struct batches *batches;
	struct piece_indexes *indexes;
	struct watches *watches;
};

struct guest_files *guest_files_new(const struct premises *premises)
{
	struct guest_files *files = NEW(struct guest_files);
	struct holdings *holdings = &files->holdings;

	holdings->premises = premises;
	holdings->directories = directories_new();
	holdings->pins = pin_table_new();
	holdings->stages = stages_new(premises, holdings->directories);
	holdings->locks = lock_table_new();
	holdings->lookout = lookout_new();
	files->batches = batches_new(holdings);
	files->indexes = piece_indexes_new();
	files->watches = watches_new();
	return files;
}

void guest_files_free(struct guest_files *files)
{
	piece_indexes_free(files->indexes);
	watches_free(files->watches);
	batches_free(files->batches);
	lookout_free(files->holdings.lookout);
	lock_table_free(files->holdings.locks);
	stages_free(files->holdings.stages);
	pin_table_free(files->holdings.pins);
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
	case REQUEST_MATCH:
		return serve_match(holdings, files->indexes, errand);
	case REQUEST_CHANGE:
		return serve_change(files->batches, errand);
	case REQUEST_LOCK:
		return serve_lock(holdings, errand);
	case REQUEST_LOCK_ERA:
		return serve_lock_era(holdings->locks, errand);
	case REQUEST_EVENTS:
		return serve_events(holdings, errand);
	case REQUEST_WATCH:
		return serve_watch(files->watches, errand);
	default:
		return -EPROTO;
	}
}

bool guest_files_tick(struct guest_files *files, double silence)
{
	bool has_locks = lock_table_tick(files->holdings.locks, silence);
	bool has_stages = stages_tick(files->holdings.stages);
	bool has_watches = watches_tick(files->watches);

	piece_indexes_tick(files->indexes);
	directories_prune(files->holdings.directories);
	if (silence < IN_USE)
		batches_tick(files->batches);
	return has_locks || has_stages || has_watches || pin_table_holds_any(files->holdings.pins);
}

void guest_files_goodbye(struct guest_files *files)
{
	stages_drop_all(files->holdings.stages);
}
