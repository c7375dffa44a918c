#include <e2bfs/item/mount.h>

#include <e2bfs/e2b/settings.h>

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

void mount_lengthen(struct mount *mount, struct item file, off_t size, char last)
{
	if (mount->notifier.lengthen)
		mount->notifier.lengthen(mount->notifier.context, file, size, last);
}

void mount_forget(struct mount *mount, struct item directory, const char *name)
{
	if (mount->notifier.forget)
		mount->notifier.forget(mount->notifier.context, directory, name);
}

void mount_drop_pages(struct mount *mount, struct item file, off_t from)
{
	if (mount->notifier.drop_pages)
		mount->notifier.drop_pages(mount->notifier.context, file, from);
}

void mount_echo(struct mount *mount, struct echo echo)
{
	if (mount->notifier.echo)
		mount->notifier.echo(mount->notifier.context, echo);
	else
		echo_free(&echo);
}

void mount_find_watched(struct mount *mount, struct buf *inodes)
{
	if (mount->notifier.find_watched)
		mount->notifier.find_watched(mount->notifier.context, inodes);
}

int mount_need_api(struct call *call, const struct mount *mount)
{
	AUTO(settings_free) struct settings settings = { 0 };

	if (mount->api)
		return 0;
	int r = settings_read(call, &settings);
	if (r == 0)
		r = fail(call, -ENOKEY, "there was no API key at the start: mount again");
	return r;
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
