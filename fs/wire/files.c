#include <e2bfs/wire/files.h>

#include <limits.h>

#include <e2bfs/base/text.h>

#define HEXADECIMAL "0123456789abcdef"

bool file_id_equal(const struct file_id *a, const struct file_id *b)
{
	return a->inode == b->inode && a->birth == b->birth && a->device == b->device &&
	       a->mount == b->mount;
}

bool file_id_is_another(const struct file_id *a, const struct file_id *b)
{
	return a->birth && b->birth && a->mount == b->mount && a->device == b->device &&
	       !file_id_equal(a, b);
}

void wire_offset(struct wire *wire, off_t *offset)
{
	WIRE_NUMBER(wire, *offset, INT64_MAX);
}

void wire_file_id(struct wire *wire, struct file_id *id)
{
	wire_u64(wire, &id->mount);
	wire_u64(wire, &id->device);
	wire_u64(wire, &id->inode);
	wire_u64(wire, &id->birth);
}

static bool has_known_type(mode_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
	       S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode);
}

static void wire_status(struct wire *wire, struct file_status *status)
{
	wire_file_id(wire, &status->id);
	wire_offset(wire, &status->size);
	WIRE_NUMBER(wire, status->blocks, INT64_MAX);
	wire_u64(wire, &status->special_device);
	wire_time(wire, &status->atime);
	wire_time(wire, &status->mtime);
	wire_time(wire, &status->ctime);
	WIRE_NUMBER(wire, status->mode, S_IFMT | ALLPERMS);
	WIRE_NUMBER(wire, status->uid, UINT32_MAX);
	WIRE_NUMBER(wire, status->gid, UINT32_MAX);
	WIRE_NUMBER(wire, status->links, UINT32_MAX);
	WIRE_NUMBER(wire, status->rights, R_OK | W_OK | X_OK);
	WIRE_NUMBER(wire, status->traits, ALL_TRAITS);
	wire_require(wire, has_known_type(status->mode));
}

void wire_sighting(struct wire *wire, struct sighting *sighting)
{
	wire_u64(wire, &sighting->stamp);
	if (!sighting->stamp)
		return;
	wire_status(wire, &sighting->status);
	wire_text(wire, &sighting->target, PATH_MAX - 1);
}

static bool climbs(const char *path)
{
	return streq(path, "..") || starts_with(path, "../") || strstr(path, "/../") ||
	       ends_with(path, "/..");
}

void wire_directory_ref(struct wire *wire, struct directory_ref *directory)
{
	wire_path(wire, &directory->path);
	wire_file_id(wire, &directory->id);
	wire_text(wire, &directory->below, SIZE_MAX);
	wire_bool(wire, &directory->irreplaceable);
	if (!wire->out)
		wire_require(wire, *directory->below != '/' && !climbs(directory->below));
}

void wire_place(struct wire *wire, struct place *place)
{
	wire_directory_ref(wire, &place->directory);
	wire_name(wire, &place->name);
}

void wire_file_ref(struct wire *wire, struct file_ref *file)
{
	wire_u64(wire, &file->stage);
	wire_u64(wire, &file->pin);
	wire_place(wire, &file->place);
	wire_file_id(wire, &file->id);
}

void wire_fingerprint(struct wire *wire, struct fingerprint *fingerprint)
{
	wire_offset(wire, &fingerprint->size);
	wire_u64(wire, &fingerprint->hash);
	WIRE_NUMBER(wire, fingerprint->last_byte, UINT8_MAX);
}

void wire_extent(struct wire *wire, struct extent *extent)
{
	wire_offset(wire, &extent->offset);
	WIRE_NUMBER(wire, extent->length, INT64_MAX - extent->offset);
}

bool is_shared_xattr(const char *name)
{
	return starts_with(name, "user.") || streq(name, ACCESS_ACL) || streq(name, DEFAULT_ACL);
}

bool is_mount_id(const char *text)
{
	return strspn(text, HEXADECIMAL) == MOUNT_ID_LENGTH && !text[MOUNT_ID_LENGTH];
}

bool is_hidden_name(const char *name)
{
	if (!starts_with(name, HIDDEN_PREFIX))
		return false;

	const char *id = name + strlen(HIDDEN_PREFIX);
	if (strspn(id, HEXADECIMAL) != MOUNT_ID_LENGTH || id[MOUNT_ID_LENGTH] != '-')
		return false;

	const char *number = id + MOUNT_ID_LENGTH + 1;
	return number[strspn(number, HEXADECIMAL)] == '\0';
}

unsigned xattr_trait(const char *name)
{
	if (strcmp(name, ACCESS_ACL) == 0)
		return TRAIT_ACL;
	if (strcmp(name, DEFAULT_ACL) == 0)
		return TRAIT_DEFAULT_ACL;
	return is_shared_xattr(name) ? TRAIT_XATTRS : 0;
}
