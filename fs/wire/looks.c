#include <e2bfs/wire/looks.h>

#include <limits.h>

#include <e2bfs/base/text.h>

void wire_look_item(struct wire *wire, struct look_item *item)
{
	wire_place(wire, &item->place);
	wire_bool(wire, &item->lists);
	if (!item->lists)
		return;
	wire_u64(wire, &item->digest);
	WIRE_NUMBER(wire, item->most_entries, MOST_ENTRIES);
	wire_bool(wire, &item->optional);
	wire_bool(wire, &item->descends);
}

void wire_view(struct wire *wire, struct view *view)
{
	WIRE_NUMBER(wire, view->depth, DEEPEST_VIEW);
	wire_name(wire, &view->name);
	wire_errno(wire, &view->error);
	wire_sighting(wire, &view->sighting);
	WIRE_NUMBER(wire, view->coverage, COVERAGES - 1);
	wire_require(wire, view->sighting.stamp ? S_ISDIR(view->sighting.status.mode)
						: view->coverage == COVERAGE_NONE);
}

void wire_view_entry(struct wire *wire, struct view_entry *entry)
{
	wire_name(wire, &entry->name);
	if (!entry->name || !*entry->name)
		return;
	wire_sighting(wire, &entry->sighting);
	wire_require(wire, entry->sighting.stamp);
}

uint64_t entry_digest(const char *name, const struct file_status *status)
{
	const uint64_t fields[] = {
		status->id.mount,      status->id.device,     status->id.inode,
		status->id.birth,      status->size,          status->blocks,
		status->mtime.tv_sec,  status->mtime.tv_nsec, status->ctime.tv_sec,
		status->ctime.tv_nsec, status->mode,          status->uid,
		status->gid,           status->links,         status->rights,
		status->traits,
	};

	if (is_hidden_name(name))
		return 0;
	return wire_hash(name, strlen(name), wire_hash(fields, sizeof(fields), 0));
}

void wire_xattr(struct wire *wire, struct xattr *xattr)
{
	wire_text(wire, &xattr->name, XATTR_NAME_MAX);
	wire_bytes(wire, &xattr->value, XATTR_SIZE_MAX);
	wire_require(wire, is_shared_xattr(xattr->name));
}

void wire_space(struct wire *wire, struct statvfs *space)
{
	WIRE_NUMBER(wire, space->f_bsize, UINT32_MAX);
	WIRE_NUMBER(wire, space->f_frsize, UINT32_MAX);
	wire_u64(wire, &space->f_blocks);
	wire_u64(wire, &space->f_bfree);
	wire_u64(wire, &space->f_bavail);
	wire_u64(wire, &space->f_files);
	wire_u64(wire, &space->f_ffree);
	wire_u64(wire, &space->f_favail);
}

void wire_other_mount(struct wire *wire, struct other_mount *mount)
{
	wire_text(wire, &mount->id, MOUNT_ID_LENGTH);
	wire_time(wire, &mount->last_used);
	wire_require(wire, is_mount_id(mount->id));
}
