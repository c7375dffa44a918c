#include "filesystem.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include <e2bfs/base/text.h>

#include "metadata.h"
#include "paths.h"
#include "remove.h"

/* Go's fs.FileMode.String(): letters for the kind and the special bits, then nine for access. */
static void set_permissions(json_object *entry, mode_t mode)
{
	const bool flags[] = {
		S_ISDIR(mode),  S_ISLNK(mode),  S_ISBLK(mode) || S_ISCHR(mode),
		S_ISFIFO(mode), S_ISSOCK(mode), mode & S_ISUID,
		mode & S_ISGID, S_ISCHR(mode),  mode & S_ISVTX,
	};
	AUTO_BUF text = { 0 };

	for (size_t i = 0; i < COUNT_OF(flags); i++)
		if (flags[i])
			buf_putc(&text, "dLDpSugct"[i]);
	if (text.length == 0)
		buf_putc(&text, '-');
	for (int i = 0; i < 9; i++)
		buf_add(&text, mode & (0400 >> i) ? &"rwx"[i % 3] : "-", 1);
	json_set_string(entry, "permissions", text.data);
}

static void set_text(json_object *entry, const char *key, intmax_t number)
{
	AUTO_FREE char *text = xasprintf("%jd", number);

	json_set_string(entry, key, text);
}

static void set_owner(json_object *entry, const char *key, uid_t id)
{
	const struct account *account = account_by_id(id);

	if (account)
		json_set_string(entry, key, account->name);
	else
		set_text(entry, key, id);
}

/* Protobuf's JSON has 0, 3, 6 or 9 decimals. */
static void set_modified_time(json_object *entry, struct timespec time)
{
	AUTO_BUF text = { 0 };
	struct tm parts;

	if ((time.tv_sec == 0 && time.tv_nsec == 0) || !gmtime_r(&time.tv_sec, &parts))
		return;
	buf_truncate(&text, strftime(buf_reserve(&text, 64), 64, "%FT%T", &parts));
	if (time.tv_nsec != 0) {
		buf_printf(&text, ".%09ld", time.tv_nsec);
		while (ends_with(text.data, "000"))
			buf_truncate(&text, text.length - 3);
	}
	buf_putc(&text, 'Z');
	json_set_string(entry, "modifiedTime", text.data);
}

int filesystem_describe(const struct request *request, const char *path, json_object *entry)
{
	struct stat st;
	if (lstat(path, &st) < 0)
		return -1;

	/* A link has its own size, time and permissions, but the type and mode of its target. */
	bool follows = S_ISLNK(st.st_mode) && !request->dormice;
	struct stat target = st;
	if (follows && stat(path, &target) < 0) {
		if (request->old_envd)
			follows = false;
		else
			target.st_mode = 0;
	}
	if (request->dormice)
		st.st_mtim.tv_nsec = 0;

	AUTO_FREE char *name = path_name(path);
	json_set_string(entry, "name", name);
	if (S_ISREG(target.st_mode) || S_ISDIR(target.st_mode))
		json_set_string(entry, "type",
				S_ISDIR(target.st_mode) ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE");
	json_set_string(entry, "path", path);
	if (st.st_size != 0)
		set_text(entry, "size", st.st_size);
	if (target.st_mode & 0777)
		json_set_int(entry, "mode", target.st_mode & 0777);
	set_permissions(entry, st.st_mode);
	set_owner(entry, "owner", st.st_uid);
	set_owner(entry, "group", st.st_gid);
	set_modified_time(entry, st.st_mtim);
	if (follows) {
		AUTO_FREE char *resolved = realpath(path, NULL);

		json_set_string(entry, "symlinkTarget", resolved ? resolved : path);
	}
	if (!request->old_envd)
		metadata_describe(path, entry);
	return 0;
}

static int resolve_member(struct request *request, json_object *in, const char *key, char **path)
{
	return path_resolve(request, json_get_string(in, key, ""), path);
}

static int reply_entry(struct request *request, const char *path, json_object *out)
{
	if (filesystem_describe(request, path, json_set_object(out, "entry")) == 0)
		return 0;
	if (errno == ENOENT)
		return refuse_errno(request, -ENOENT, "file not found: lstat %s", path);
	return refuse_errno(request, -EIO, "error getting file info: lstat %s", path);
}

/* Dormice looks before it acts, and follows links as it does. */
static int check_exists_for_dormice(struct request *request, const char *path)
{
	struct stat st;

	return request->dormice && stat(path, &st) < 0
		       ? refuse(request, -ENOENT, "path '%s' does not exist", path)
		       : 0;
}

static int stat_path(struct request *request, json_object *in, json_object *out)
{
	AUTO_FREE char *path = NULL;

	int r = resolve_member(request, in, "path", &path);
	if (r == 0)
		r = check_exists_for_dormice(request, path);
	return r < 0 ? r : reply_entry(request, path, out);
}

static int is_not_dots(const struct dirent *entry)
{
	return !streq(entry->d_name, ".") && !streq(entry->d_name, "..");
}

static int list_into(struct request *request, const char *directory, int64_t depth,
		     json_object *entries)
{
	struct dirent **names;
	int count = scandir(directory, &names, is_not_dots, alphasort);
	if (count < 0)
		return refuse_errno(request, -EIO, "error reading directory: open %s", directory);

	int r = 0;
	for (int i = 0; i < count; i++) {
		AUTO_FREE struct dirent *name = names[i];
		AUTO_FREE char *path = path_join(directory, name->d_name);
		AUTO_JSON *entry = must_have(json_object_new_object());

		if (r < 0 || filesystem_describe(request, path, entry) < 0)
			continue;
		json_object_array_add(entries, json_object_get(entry));
		if (depth > 1 && json_get_string(entry, "permissions", "")[0] == 'd')
			r = list_into(request, path, depth - 1, entries);
	}
	free(names);
	return r;
}

static int list_directory(struct request *request, json_object *in, json_object *out)
{
	AUTO_FREE char *path = NULL;
	struct stat st;

	int r = resolve_member(request, in, "path", &path);
	if (r < 0)
		return r;
	if (stat(path, &st) < 0)
		return refuse_errno(request, -ENOENT, "path not found: lstat %s", path);
	if (!S_ISDIR(st.st_mode))
		return refuse(request, -EINVAL, "path is not a directory: %s", path);

	json_object *entries = json_set_array(out, "entries");
	r = list_into(request, path, json_get_int(in, "depth", 1), entries);
	if (json_object_array_length(entries) == 0)
		json_object_object_del(out, "entries");
	return r;
}

static int make_directory(struct request *request, json_object *in, json_object *out)
{
	AUTO_FREE char *path = NULL;
	struct stat st;

	int r = resolve_member(request, in, "path", &path);
	if (r < 0)
		return r;
	if (stat(path, &st) == 0)
		return S_ISDIR(st.st_mode)
			       ? refuse(request, -EEXIST, "directory already exists: %s", path)
			       : refuse(request, -EINVAL,
					"path already exists but it is not a directory: %s", path);

	r = path_make_directories(request, path);
	return r < 0 ? r : reply_entry(request, path, out);
}

/* Go's os.Rename() will not replace a directory, even an empty one. */
static int rename_as_go_does(const char *source, const char *destination)
{
	struct stat st;

	if (lstat(destination, &st) < 0 || !S_ISDIR(st.st_mode))
		return rename(source, destination);
	if (lstat(source, &st) == 0)
		errno = EEXIST;
	return -1;
}

static int move(struct request *request, json_object *in, json_object *out)
{
	AUTO_FREE char *source = NULL;
	AUTO_FREE char *destination = NULL;

	int r = resolve_member(request, in, "source", &source);
	if (r == 0)
		r = resolve_member(request, in, "destination", &destination);
	if (r == 0)
		r = request->dormice ? check_exists_for_dormice(request, source)
				     : path_make_parents(request, destination);
	if (r < 0)
		return r;

	if ((request->dormice ? rename : rename_as_go_does)(source, destination) == 0)
		return reply_entry(request, destination, out);
	if (errno == ENOENT && !request->dormice)
		return refuse_errno(request, -ENOENT, "source file not found: rename %s %s", source,
				    destination);
	return refuse_errno(request, -EIO, "error renaming: rename %s %s", source, destination);
}

static int remove_path(struct request *request, json_object *in, json_object *out)
{
	AUTO_FREE char *path = NULL;

	/* Here envd would wipe the home. That is a directory of the user's own machine. */
	if (!json_get_string(in, "path", "")[0])
		return refuse(request, -EINVAL, "Remove needs a path");

	int r = resolve_member(request, in, "path", &path);
	if (r == 0)
		r = check_exists_for_dormice(request, path);
	if (r < 0)
		return r;

	errno = -remove_tree(AT_FDCWD, path);
	return errno ? refuse_errno(request, -EIO, "error removing file or directory: unlinkat %s",
				    path)
		     : 0;
}

const struct rpc_method filesystem_methods[] = {
	{ "/filesystem.Filesystem/Stat", .unary = stat_path },
	{ "/filesystem.Filesystem/ListDir", .unary = list_directory },
	{ "/filesystem.Filesystem/MakeDir", .unary = make_directory },
	{ "/filesystem.Filesystem/Move", .unary = move },
	{ "/filesystem.Filesystem/Remove", .unary = remove_path },
	{ 0 },
};
