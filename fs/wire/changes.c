#include <e2bfs/wire/changes.h>

#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include <e2bfs/wire/mail.h>

#define LONGEST_WHY 512

void wire_batch_head(struct wire *wire, struct batch_head *head)
{
	wire_u64(wire, &head->number);
	wire_u64(wire, &head->after);
	wire_u64(wire, &head->settled);
	wire_require(wire, head->after < head->number && head->settled < head->number);
}

void wire_change_terms(struct wire *wire, struct change_terms *terms)
{
	WIRE_NUMBER(wire, terms->reports, ALL_REPORTS);
	wire_u64(wire, &terms->era);
}

static void wire_time_or_now(struct wire *wire, struct timespec *time)
{
	bool now = wire->out && time->tv_nsec == UTIME_NOW;

	wire_bool(wire, &now);
	if (now)
		time->tv_nsec = UTIME_NOW;
	else
		wire_time(wire, time);
}

static void wire_attributes(struct wire *wire, struct attribute_change *change)
{
	WIRE_NUMBER(wire, change->fields, ALL_ATTRIBUTES);
	if (change->fields & SET_MODE)
		WIRE_NUMBER(wire, change->mode, ALLPERMS);
	if (change->fields & SET_UID)
		WIRE_NUMBER(wire, change->uid, UINT32_MAX);
	if (change->fields & SET_GID)
		WIRE_NUMBER(wire, change->gid, UINT32_MAX);
	if (change->fields & SET_ATIME)
		wire_time_or_now(wire, &change->atime);
	if (change->fields & SET_MTIME)
		wire_time_or_now(wire, &change->mtime);
}

static void wire_particulars(struct wire *wire, struct change *change)
{
	switch (change->kind) {
	case CHANGE_MAKE:
		WIRE_NUMBER(wire, change->make.what.mode, S_IFMT | ALLPERMS);
		wire_u64(wire, &change->make.what.device);
		wire_text(wire, &change->make.what.target, PATH_MAX - 1);
		wire_attributes(wire, &change->make.attributes);
		wire_bool(wire, &change->make.adopts);
		break;
	case CHANGE_LINK:
		wire_place(wire, &change->link.to);
		break;
	case CHANGE_REMOVE:
		wire_bool(wire, &change->remove.directory);
		break;
	case CHANGE_RENAME:
		wire_place(wire, &change->rename.to);
		WIRE_NUMBER(wire, change->rename.flags, MAX(RENAME_NOREPLACE, RENAME_EXCHANGE));
		break;
	case CHANGE_PUBLISH:
		WIRE_NUMBER(wire, change->publish.how, INSTALLS - 1);
		wire_file_ref(wire, &change->publish.stage);
		wire_offset(wire, &change->publish.size);
		wire_attributes(wire, &change->publish.attributes);
		break;
	case CHANGE_WRITE:
		wire_bytes(wire, &change->write.extents, LONGEST_HEAD);
		break;
	case CHANGE_RESIZE:
		wire_offset(wire, &change->resize.size);
		break;
	case CHANGE_ALLOCATE:
		WIRE_NUMBER(wire, change->allocate.mode, INT_MAX);
		wire_extent(wire, &change->allocate.extent);
		break;
	case CHANGE_COPY:
		wire_file_ref(wire, &change->copy.source);
		wire_time(wire, &change->copy.mtime);
		wire_fingerprint(wire, &change->copy.fingerprint);
		wire_extent(wire, &change->copy.from);
		wire_offset(wire, &change->copy.to);
		break;
	case CHANGE_ATTRIBUTES:
		wire_attributes(wire, &change->attributes);
		break;
	case CHANGE_SET_XATTR:
	case CHANGE_REMOVE_XATTR:
		wire_xattr(wire, &change->xattr.pair);
		WIRE_NUMBER(wire, change->xattr.flags, XATTR_CREATE | XATTR_REPLACE);
		break;
	case CHANGE_PIN:
		WIRE_NUMBER(wire, change->pin.binding, BINDINGS - 1);
		WIRE_NUMBER(wire, change->pin.mode, ALLPERMS);
		break;
	case CHANGE_SWEEP:
		wire_text(wire, &change->sweep.mount_id, MOUNT_ID_LENGTH);
		wire_require(wire, is_mount_id(change->sweep.mount_id));
		break;
	case CHANGE_UNLOCK:
		wire_unlock(wire, &change->unlock);
		break;
	default:
		break;
	}
}

void wire_change(struct wire *wire, struct change *change)
{
	WIRE_NUMBER(wire, change->kind, CHANGE_KINDS - 1);
	wire_file_ref(wire, &change->file);
	wire_time(wire, &change->time);
	WIRE_NUMBER(wire, change->payload, LONGEST_BODY);
	wire_particulars(wire, change);
}

void wire_outcome(struct wire *wire, struct outcome *outcome)
{
	wire_errno(wire, &outcome->error);
	if (outcome->error) {
		wire_text(wire, &outcome->why, LONGEST_WHY);
		return;
	}
	wire_u64(wire, &outcome->stamp);
	wire_sighting(wire, &outcome->subject);
	if (outcome->subject.stamp) {
		wire_time(wire, &outcome->ctime_before);
		wire_fingerprint(wire, &outcome->fingerprint);
	}
	for (size_t i = 0; i < COUNT_OF(outcome->directories); i++)
		wire_sighting(wire, &outcome->directories[i]);
}
