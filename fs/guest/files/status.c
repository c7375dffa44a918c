#include "status.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "descriptor.h"
#include "filesystem.h"

#define NANOSECONDS 1000000000ULL
#define ALL_RIGHTS (R_OK | W_OK | X_OK)

uint64_t stamp_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * NANOSECONDS + now.tv_nsec;
}

int compare_times(struct timespec a, struct timespec b)
{
	if (a.tv_sec != b.tv_sec)
		return a.tv_sec < b.tv_sec ? -1 : 1;
	return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

static struct timespec time_of(struct statx_timestamp time)
{
	return (struct timespec){ time.tv_sec, time.tv_nsec };
}

static int ask_statx(int fd, const char *name, int flags, struct statx *facts)
{
	return or_errno(statx(fd, name,
			      AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | flags,
			      STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID, facts));
}

/* Asks no server about a mount point if it `hurries`, and then gives no filesystem. */
static int examine(int fd, const char *name, bool hurries, struct file_status *status,
		   const struct filesystem **filesystem)
{
	struct statx facts;

	int r = ask_statx(fd, name, hurries ? AT_STATX_DONT_SYNC : 0, &facts);
	if (r < 0)
		return r;

	*status = (struct file_status){
		.id.mount =
			facts.stx_mask & STATX_MNT_ID ? lasting_mount_name(facts.stx_mnt_id) : 0,
		.id.device = makedev(facts.stx_dev_major, facts.stx_dev_minor),
		.id.inode = facts.stx_ino,
		.size = (off_t)(facts.stx_size & INT64_MAX),
		.blocks = facts.stx_blocks & INT64_MAX,
		.special_device = makedev(facts.stx_rdev_major, facts.stx_rdev_minor),
		.atime = time_of(facts.stx_atime),
		.mtime = time_of(facts.stx_mtime),
		.ctime = time_of(facts.stx_ctime),
		.mode = facts.stx_mode & S_IFMT ? facts.stx_mode : facts.stx_mode | S_IFREG,
		.uid = facts.stx_uid,
		.gid = facts.stx_gid,
		.links = facts.stx_nlink,
	};
	*filesystem = NULL;
	if (hurries && facts.stx_attributes & STATX_ATTR_MOUNT_ROOT &&
	    is_remote_mount(facts.stx_mnt_id))
		return 0;

	*filesystem = filesystem_of(fd, name, &status->id);
	status->traits = (*filesystem)->traits;
	if (!S_ISREG(status->mode))
		status->traits &= ~TRAIT_UNSIZED;
	if (facts.stx_mask & STATX_BTIME && (*filesystem)->keeps_births)
		status->id.birth = facts.stx_btime.tv_sec * NANOSECONDS + facts.stx_btime.tv_nsec;
	return 0;
}

int status_at(int fd, const char *name, struct file_status *status)
{
	const struct filesystem *filesystem;

	return examine(fd, name, false, status, &filesystem);
}

bool has_id(int fd, const char *name, const struct file_id *id)
{
	struct file_status status;

	return status_at(fd, name, &status) == 0 && file_id_equal(&status.id, id);
}

static uint8_t ask_rights(int fd, const char *name)
{
	struct fd_path path = fd_path(fd);
	uint8_t rights = 0;

	for (int right = X_OK; right <= R_OK; right <<= 1)
		if (faccessat(fd, *name ? name : path.text, right, 0) == 0)
			rights |= right;
	return rights;
}

static uint8_t rights_to(int fd, const char *name, const struct file_status *status,
			 const struct filesystem *filesystem)
{
	mode_t mode = status->mode;
	uid_t user = geteuid();

	if (filesystem->remote || status->uid != user || filesystem->traits)
		return ask_rights(fd, name);
	if (user != 0)
		return (mode & S_IRWXU) >> 6;
	return S_ISDIR(mode) || mode & (S_IXUSR | S_IXGRP | S_IXOTH) ? ALL_RIGHTS : R_OK | W_OK;
}

static ssize_t list_xattrs_in(const char *directory, const char *name, char *names, size_t room)
{
	char path[PATH_MAX + 1 + NAME_MAX];

	strcpy(stpcpy(stpcpy(path, directory), "/"), name);
	return llistxattr(path, names, room);
}

/* The path is the descriptor's, or NULL. The way through /proc takes three times as long. */
static unsigned xattr_traits(int fd, const char *path, const char *name)
{
	unsigned traits = 0;
	char names[1024];
	ssize_t length = path ? list_xattrs_in(path, name, names, sizeof(names)) : -1;

	if (!*name)
		length = listxattr(fd_path(fd).text, names, sizeof(names));
	else if (length < 0)
		length = list_xattrs_in(fd_path(fd).text, name, names, sizeof(names));
	for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1)
		traits |= xattr_trait(names + at);
	return length < 0 && errno == ERANGE ? ANY_XATTRS : traits;
}

int sight_in_passing(int fd, const char *path, const char *name, struct sight *sight)
{
	struct file_status *status = &sight->sighting.status;
	const struct filesystem *filesystem;
	uint64_t stamp = stamp_now();

	sight->sighting = (struct sighting){ .target = sight->target };
	sight->target[0] = '\0';
	int r = examine(fd, name, path != NULL, status, &filesystem);
	if (r < 0)
		return r;

	if (S_ISLNK(status->mode)) {
		ssize_t length = readlinkat(fd, name, sight->target, sizeof(sight->target) - 1);
		if (length >= 0)
			sight->target[length] = '\0';
		else if (!has_id(fd, name, &status->id))
			return sight_in_passing(fd, path, name, sight);
		status->rights = ALL_RIGHTS;
	} else if (!filesystem) {
		status->rights = ALL_RIGHTS; /* Its server will say, when it comes to it. */
	} else {
		status->rights = rights_to(fd, name, status, filesystem);
		status->traits |= xattr_traits(fd, path, name);
	}
	sight->sighting.stamp = stamp;
	return 0;
}

int sight_at(int fd, const char *name, struct sight *sight)
{
	return sight_in_passing(fd, NULL, name, sight);
}
