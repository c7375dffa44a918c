#include <e2bfs/base/mounts.h>

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>

#include <e2bfs/base/text.h>

DEFINE_CLEANUP(FILE, endmntent)

/* The table may spell each byte of a source and a path with four. */
#define LONGEST_LINE (10 * PATH_MAX)

void each_e2bfs_mount(void (*visit)(void *context, const char *path, uid_t owner), void *context)
{
	AUTO(endmntentp) FILE *table = setmntent("/proc/self/mounts", "re");
	AUTO_FREE char *line = xmalloc(LONGEST_LINE);
	struct mntent entry;

	while (table && getmntent_r(table, &entry, line, LONGEST_LINE)) {
		const char *owner = hasmntopt(&entry, "user_id");
		if (streq(entry.mnt_type, "fuse.e2bfs") && owner)
			visit(context, entry.mnt_dir,
			      strtoul(owner + strlen("user_id="), NULL, 10));
	}
}

static void clear_if_equal(void *context, const char *path, uid_t owner)
{
	const char **wanted = context;

	if (*wanted && streq(*wanted, path))
		*wanted = NULL;
}

bool is_e2bfs_mount(const char *path)
{
	each_e2bfs_mount(clear_if_equal, &path);
	return !path;
}

char *resolve_mount_point(const char *path)
{
	char *resolved = realpath(path, NULL);
	if (resolved || errno != ENOTCONN)
		return resolved;

	AUTO_FREE char *head = xstrdup(path);
	AUTO_FREE char *tail = xstrdup(path);
	AUTO_FREE char *parent = realpath(dirname(head), NULL);
	return parent ? xasprintf("%s/%s", streq(parent, "/") ? "" : parent, basename(tail)) : NULL;
}

bool path_is_within(const char *path, const char *directory)
{
	size_t length = streq(directory, "/") ? 0 : strlen(directory);

	return strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/');
}

char *lexical_path(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	struct buf clean = { 0 };
	char *rest = NULL;

	for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
		if (streq(name, "..") && clean.length)
			buf_truncate(&clean, strrchr(clean.data, '/') - clean.data);
		else if (!streq(name, "..") && !streq(name, "."))
			buf_printf(&clean, "/%s", name);
	}
	if (clean.length == 0)
		buf_putc(&clean, '/');
	return buf_take(&clean);
}
