#include "paths.h"

#include <libgen.h>
#include <sys/stat.h>

#include <e2bfs/base/text.h>

char *path_join(const char *directory, const char *name)
{
	AUTO_FREE char *whole = xasprintf("%s/%s", directory, name);
	struct buf clean = { 0 };

	for (char *rest = whole; rest;) {
		const char *component = strsep(&rest, "/");

		if (streq(component, "..") && clean.length > 0)
			buf_truncate(&clean, (size_t)(strrchr(clean.data, '/') - clean.data));
		else if (component[0] && !streq(component, ".") && !streq(component, ".."))
			buf_printf(&clean, "/%s", component);
	}
	if (clean.length == 0)
		buf_putc(&clean, '/');
	return buf_take(&clean);
}

char *path_name(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);

	return xstrdup(basename(copy));
}

int path_resolve(struct request *request, const char *given, char **path)
{
	const struct account *account = request->account;

	if (request->dormice)
		*path = path_join(given[0] == '/' ? "" : USER_HOME, given);
	else if (given[0] == '/')
		*path = xstrdup(given);
	else if (given[0] != '~')
		*path = path_join(account->home, given);
	else if (given[1] == '\0' || given[1] == '/')
		*path = path_join(account->home, given + 1);
	else
		return refuse(request, -EINVAL,
			      "failed to expand path '' for user '%s': cannot expand user-specific "
			      "home dir",
			      account->name);
	return 0;
}

static int make_directory(struct request *request, const char *path)
{
	uid_t owner = request->account->id;
	struct stat st;

	if (stat(path, &st) == 0)
		return S_ISDIR(st.st_mode) ? 0 : refuse(request, -EIO, "path is a file: %s", path);
	if (errno != ENOENT)
		return refuse_errno(request, -EIO, "failed to stat directory: stat %s", path);
	if (mkdir(path, 0755) < 0 && errno != EEXIST)
		return refuse_errno(request, -EIO, "failed to create directory: mkdir %s", path);
	if (chown(path, owner, owner) < 0)
		return refuse_errno(request, -EIO, "failed to chown directory: chown %s", path);
	return 0;
}

int path_make_directories(struct request *request, const char *path)
{
	AUTO_FREE char *prefix = path_join(path, "");
	struct stat st;

	if (stat(prefix, &st) == 0 && S_ISDIR(st.st_mode))
		return 0;
	for (char *slash = prefix; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		int r = make_directory(request, prefix);
		if (r < 0)
			return r;
		*slash = '/';
	}
	return make_directory(request, prefix);
}

int path_make_parents(struct request *request, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);

	*strrchr(copy, '/') = '\0';
	return path_make_directories(request, copy);
}
