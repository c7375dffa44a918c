#include <e2bfs/base/detach.h>

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>

int detach_mount(struct call *call, const char *mountpoint, bool lazily)
{
	const char *argv[] = { "fusermount3", lazily ? "-uqz" : "-uq", "--", mountpoint, NULL };
	pid_t pid;
	int status;

	if (umount2(mountpoint, UMOUNT_NOFOLLOW | (lazily ? MNT_DETACH : 0)) == 0)
		return 0;
	if (errno != EPERM)
		return fail(call, -errno, "cannot unmount %s: %m", mountpoint);

	int error = posix_spawnp(&pid, argv[0], NULL, NULL, (char **)argv, environ);
	if (error)
		return fail(call, -error, "cannot run fusermount3 (%s): install fuse3",
			    strerror(error));
	waitpid(pid, &status, 0);
	return is_e2bfs_mount(mountpoint) ? -EBUSY : 0;
}

/* An open always reaches the program, whatever the kernel has cached, and this one never waits for
 * the network. */
static bool is_dead(const char *mountpoint)
{
	if (!is_e2bfs_mount(mountpoint))
		return false;

	AUTO_FREE char *path = xasprintf("%s/status.json", mountpoint);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

/* Of two that start at once, the slower must not detach the new mount of the other. Returns the
 * descriptor that holds the lock, or -1 for a user with no home, who goes without. */
static int lock_out_others(void)
{
	AUTO_FREE char *path = NULL;

	if (state_directory(&(struct call){ 0 }, "", &path) < 0)
		return -1;

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0)
		flock(fd, LOCK_EX);
	return fd;
}

int clear_dead_mount(struct call *call, const char *path)
{
	AUTO_FREE char *mountpoint = resolve_mount_point(path);

	if (!mountpoint || !is_dead(mountpoint))
		return 0;

	AUTO_CLOSE __attribute__((unused)) int lock = lock_out_others();
	int r = 0;
	if (is_dead(mountpoint))
		r = detach_mount(call, mountpoint, true);
	if (r == -EBUSY)
		return fail(call, r,
			    "cannot clear the dead mount on %s: as root, run \"umount -l %s\"",
			    mountpoint, mountpoint);
	return r;
}
