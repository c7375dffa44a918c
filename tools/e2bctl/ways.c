#include "ways.h"

#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>

static void add_if_ours(void *context, const char *path, uid_t owner)
{
	if (owner == getuid())
		buf_add(context, path, strlen(path) + 1);
}

void mount_table_read(struct mount_table *table)
{
	each_e2bfs_mount(add_if_ours, &table->paths);
}

void mount_table_free(struct mount_table *table)
{
	buf_free(&table->paths);
}

static const char *mount_holding(const struct mount_table *table, const char *path)
{
	const char *found = NULL;

	for (size_t at = 0; at < table->paths.length; at += strlen(table->paths.data + at) + 1)
		if (path_is_within(path, table->paths.data + at))
			found = table->paths.data + at;
	return found;
}

const char *mount_on_way_to(const struct mount_table *table, const char *path)
{
	AUTO_FREE char *at = *path == '/' ? xstrdup("/") : getcwd(NULL, 0);
	AUTO_FREE char *names = xstrdup(path);

	for (char *rest = names, *name; at && (name = strsep(&rest, "/"));) {
		AUTO_FREE char *parent = at;
		AUTO_FREE char *joined = xasprintf("%s/%s", parent, name);

		at = lexical_path(joined);
		if (!mount_holding(table, at)) {
			free(at);
			at = realpath(joined, NULL);
		}
	}
	return at ? mount_holding(table, at) : NULL;
}
