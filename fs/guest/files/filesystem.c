#include "filesystem.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include <e2bfs/base/table.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "descriptor.h"

/* Seconds for which what was learnt of a filesystem is believed. */
#define FILESYSTEM_LIFE 0.01
#define CONFIGFS_MAGIC 0x62656570
#define MOST_KNOWN_MOUNTS 1024
#define MOUNT_POINT_FIELD 5
#define BEFORE_TYPE " - "

DEFINE_CLEANUP(FILE, fclose)

/* How the names of the types that classify() calls remote begin. */
static const char *const remote_types[] = {
	"9p", "ceph", "cifs", "fuse", "nfs", "smb", "virtiofs"
};

static void classify(const struct statfs *facts, struct filesystem *filesystem)
{
	filesystem->traits = facts->f_flags & ST_RDONLY ? TRAIT_READ_ONLY : 0;
	switch ((uint32_t)facts->f_type) {
	case CGROUP_SUPER_MAGIC:
	case CGROUP2_SUPER_MAGIC:
	case CONFIGFS_MAGIC:
	case BINFMTFS_MAGIC:
	case DEBUGFS_MAGIC:
	case PROC_SUPER_MAGIC:
	case SECURITYFS_MAGIC:
	case SELINUX_MAGIC:
	case SYSFS_MAGIC:
	case TRACEFS_MAGIC:
		filesystem->traits |= TRAIT_UNSIZED;
		break;
	case CEPH_SUPER_MAGIC:
	case CIFS_SUPER_MAGIC:
	case FUSE_SUPER_MAGIC:
	case NFS_SUPER_MAGIC:
	case SMB2_SUPER_MAGIC:
	case V9FS_MAGIC:
		filesystem->remote = true;
		break;
	case OVERLAYFS_SUPER_MAGIC: /* A copy-up is a new birth. */
		break;
	default:
		filesystem->keeps_births = true;
	}
}

const struct filesystem *filesystem_of(int fd, const char *name, const struct file_id *id)
{
	static _Thread_local struct filesystem last;
	static _Thread_local uint64_t last_key;
	static _Thread_local double learnt;
	uint64_t key = id->mount ?: id->device;
	double now = monotonic_now();
	struct statfs facts;

	if (last_key == key && now - learnt < FILESYSTEM_LIFE)
		return &last;

	AUTO_CLOSE int file = open_path(fd, name);
	last = (struct filesystem){ 0 };
	learnt = 0;
	if (file >= 0 && fstatfs(file, &facts) == 0) {
		classify(&facts, &last);
		last_key = key;
		learnt = now;
	} else if (*name) {
		/* It has just gone, and was most likely on its directory's filesystem. */
		if (fstatfs(fd, &facts) == 0)
			classify(&facts, &last);
	}
	return &last;
}

bool is_remote(int fd)
{
	struct filesystem filesystem = { 0 };
	struct statfs facts;

	if (fstatfs(fd, &facts) < 0)
		return true;
	classify(&facts, &filesystem);
	return filesystem.remote;
}

/* The kernel's line about a mount, or NULL. The caller owns it. */
static char *describe_mount(uint64_t mount)
{
	AUTO(fclosep) FILE *table = fopen("/proc/self/mountinfo", "re");
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	while (table && getline(&line, &room, table) > 0)
		if (strtoull(line, NULL, 10) == mount)
			return TAKE(line);
	return NULL;
}

bool is_remote_mount(uint64_t mount)
{
	AUTO_FREE char *line = describe_mount(mount);
	const char *type = line ? strstr(line, BEFORE_TYPE) : NULL;

	for (size_t i = 0; type && i < COUNT_OF(remote_types); i++)
		if (starts_with(type + strlen(BEFORE_TYPE), remote_types[i]))
			return true;
	return false;
}

static uint64_t hash_mount_point(uint64_t mount)
{
	AUTO_FREE char *line = describe_mount(mount);
	char *rest = line;
	const char *point = NULL;

	for (int field = 0; field < MOUNT_POINT_FIELD; field++)
		point = strsep(&rest, " ");
	return point ? hash_text(point, 0) : mount;
}

uint64_t lasting_mount_name(uint64_t mount)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct {
		uint64_t mount, name;
	} known[MOST_KNOWN_MOUNTS];
	size_t slot = mount % MOST_KNOWN_MOUNTS;

	LOCKED(&lock);
	if (known[slot].mount != mount) {
		known[slot].mount = mount;
		known[slot].name = hash_mount_point(mount);
	}
	return known[slot].name;
}
