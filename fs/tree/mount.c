#include <e2bfs/tree/mount.h>

void mount_wake(struct mount *mount, const void *object)
{
	if (mount->notifier.wake)
		mount->notifier.wake(mount->notifier.context, object);
}

static void expire(struct mount *mount, const struct item *item)
{
	if (mount->notifier.expire)
		mount->notifier.expire(mount->notifier.context, item);
}

void mount_expire(struct mount *mount, struct item item)
{
	expire(mount, &item);
}

void mount_expire_all(struct mount *mount)
{
	expire(mount, NULL);
}

struct attributes mount_attributes(const struct mount *mount, struct item item, mode_t mode,
				   off_t size)
{
	struct stat stat = {
		.st_ino = item_inode(item),
		.st_mode = mode,
		/* For a directory, 1 tells find that the count of subdirectories is unknown. */
		.st_nlink = 1,
		.st_uid = mount->uid,
		.st_gid = mount->gid,
		.st_size = size,
		.st_blocks = (size + 511) / 512,
		.st_atim = mount->started,
		.st_mtim = mount->started,
		.st_ctim = mount->started,
	};

	return (struct attributes){ .stat = stat };
}
