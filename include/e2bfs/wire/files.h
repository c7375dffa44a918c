/* How e2bfs and e2bfs-guest name and describe files. looks.h, reads.h and changes.h build on this.
 * Threads: these are plain values. Texts are borrowed. */
#pragma once

#include <sys/stat.h>

#include <e2bfs/wire/codec.h>

/* What tells a file from all others, and from those that had its inode number before. The birth is
 * 0 where the filesystem has none that lasts. An inode of 0 means that the file is not known. */
struct file_id {
	uint64_t mount, device, inode, birth;
};

bool file_id_equal(const struct file_id *a, const struct file_id *b);
/* Whether they are surely two files. A file's ID may change with a remount, or if it has no birth.
 */
bool file_id_is_another(const struct file_id *a, const struct file_id *b);

enum {
	TRAIT_XATTRS = 1 << 0,    /* It has some in user.*. */
	TRAIT_UNSIZED = 1 << 1,   /* Its size says nothing of its content, as in /proc. */
	TRAIT_READ_ONLY = 1 << 2, /* Its filesystem is. */
	TRAIT_ACL = 1 << 3,
	TRAIT_DEFAULT_ACL = 1 << 4,
	ANY_XATTRS = TRAIT_XATTRS | TRAIT_ACL | TRAIT_DEFAULT_ACL,
	ALL_TRAITS = (1 << 5) - 1,
};

struct file_status {
	struct file_id id;
	off_t size;
	uint64_t blocks;
	dev_t special_device;
	struct timespec atime, mtime, ctime;
	mode_t mode;
	uid_t uid;
	gid_t gid;
	uint32_t links;
	uint8_t rights; /* Which of R_OK, W_OK and X_OK the sandbox grants its user. */
	uint8_t traits;
};

/* A status at a moment. The stamp is the guest's CLOCK_BOOTTIME in nanoseconds, from just before.
 */
struct sighting {
	uint64_t stamp; /* 0 if there is no sighting, and then nothing else is sent. */
	struct file_status status;
	const char *target; /* Of a symbolic link. Else empty. */
};

/* The directory with that ID, wherever it has gone; or, if it is no more or the ID is not known,
 * whatever has the path, unless it is `irreplaceable` and that is surely another. From
 * there, `below` leads on through directories that are too new to have an ID. No symbolic link is
 * followed. */
struct directory_ref {
	const char *path;
	struct file_id id;
	const char *below; /* Relative, and mostly empty. */
	bool irreplaceable;
};

struct place {
	struct directory_ref directory;
	const char *name; /* Empty for the directory itself. */
};

/* A file is the first of these that there is:
 *
 *  1. with a `stage`, that stage (changes.h); the place then has only its directory;
 *  2. the one that the guest has pinned under `pin`, whatever the ID;
 *  3. whatever is in the place, if the ID is its own or is not known;
 *  4. one with that ID in the place's directory, or under another pin.
 *
 * Else it is ESTALE. With a `pin`, the file is pinned from then on, until CHANGE_UNPIN. Numbers are
 * never used again, and a late request does not bring back a pin that has been undone. */
struct file_ref {
	uint64_t stage, pin;
	struct place place;
	struct file_id id;
};

/* Which file a new pin takes. An open means the file that has the name now, even if the cache is
 * behind, so all but the first take whatever regular file is in the place. */
enum binding {
	BIND_SAME,
	BIND_NAME,         /* Else ESTALE. */
	BIND_NAME_OR_SAME, /* Else as BIND_SAME. */
	BIND_NAME_OR_NEW,  /* Else an empty file is made there. Only for CHANGE_PIN. */
	BINDINGS,
};

/* Tells a file that has grown from one that was rewritten: a hash of the two ends of its first
 * `size` bytes. Only the guest computes it. All zero, it holds for any file. */
struct fingerprint {
	off_t size;
	uint64_t hash;
	uint8_t last_byte; /* With it, the kernel can be given that size at once. */
};

struct extent {
	off_t offset;
	size_t length;
};

void wire_offset(struct wire *wire, off_t *offset);
void wire_file_id(struct wire *wire, struct file_id *id);
void wire_sighting(struct wire *wire, struct sighting *sighting);
void wire_directory_ref(struct wire *wire, struct directory_ref *directory);
void wire_place(struct wire *wire, struct place *place);
void wire_file_ref(struct wire *wire, struct file_ref *file);
void wire_fingerprint(struct wire *wire, struct fingerprint *fingerprint);
void wire_extent(struct wire *wire, struct extent *extent);

#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"

/* The two ACLs, and user.*. */
bool is_shared_xattr(const char *name);
/* The trait that a file with this attribute has, or 0 if it is not shared. */
unsigned xattr_trait(const char *name);

/* A hidden name is this, a mount's ID, a dash, and the number of a stage in hexadecimal. */
#define HIDDEN_PREFIX ".e2bfs-"
#define MOUNT_ID_LENGTH 28

bool is_mount_id(const char *text);
bool is_hidden_name(const char *name);
