#include <e2bfs/base/watchers.h>

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#define INOTIFY_LINK "anon_inode:inotify"
#define MINOR_BITS 20 /* In the kernel's own device numbers. */

DEFINE_CLEANUP(FILE, fclose)

struct search {
	uint64_t device;
	struct buf *inodes;
	bool found;
};

static bool is_over(const struct search *search)
{
	return search->found && !search->inodes;
}

static uint64_t field_of(const char *line, const char *name)
{
	const char *field = strstr(line, name);

	return field ? strtoull(field + strlen(name), NULL, 16) : 0;
}

static void read_watches(struct search *search, const char *process, const char *fd)
{
	AUTO_FREE char *path = xasprintf("/proc/%s/fdinfo/%s", process, fd);
	AUTO(fclosep) FILE *info = fopen(path, "re");
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	while (info && !is_over(search) && getline(&line, &room, info) > 0) {
		if (field_of(line, " sdev:") != search->device)
			continue;
		search->found = true;
		if (search->inodes)
			buf_add(search->inodes, &(uint64_t){ field_of(line, " ino:") },
				sizeof(uint64_t));
	}
}

static void search_process(struct search *search, const char *process)
{
	AUTO_FREE char *path = xasprintf("/proc/%s/fd", process);
	AUTO_DIR *fds = opendir(path);

	for (struct dirent *fd; fds && !is_over(search) && (fd = readdir(fds));) {
		char target[sizeof(INOTIFY_LINK) + 1] = "";

		if (readlinkat(dirfd(fds), fd->d_name, target, sizeof(target) - 1) > 0 &&
		    streq(target, INOTIFY_LINK))
			read_watches(search, process, fd->d_name);
	}
}

bool watchers_find(dev_t device, struct buf *inodes)
{
	struct search search = { (uint64_t)major(device) << MINOR_BITS | minor(device), inodes };
	AUTO_DIR *processes = opendir("/proc");

	for (struct dirent *entry; processes && !is_over(&search) && (entry = readdir(processes));)
		if (isdigit((unsigned char)entry->d_name[0]))
			search_process(&search, entry->d_name);
	return search.found;
}
