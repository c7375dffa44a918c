#include "file_list.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>

#include <e2bfs/base/localfs.h>

#include "pattern.h"

struct walk {
	struct call *call;
	const struct file_filter *filter;
	struct file_list *list;

	struct buf path, name;
	size_t root_length; /* Of the path. */
	unsigned depth;
	char target[PATH_MAX]; /* Scratch space, kept out of the recursion. */
};

struct verdicts {
	struct ignore_verdict ignored, excluded;
};

static void listed_file_free(struct listed_file *file)
{
	free(file->name);
	free(file->path);
	free(file->target);
}

void file_list_free(struct file_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		listed_file_free(&list->files[i]);
	free(list->files);
	*list = (struct file_list){ 0 };
}

int walk_check(struct call *call, const char *path, unsigned depth)
{
	if (strlen(path) >= PATH_MAX)
		return fail(call, -ENAMETOOLONG, "the path %.200s... is too long", path);
	if (depth > DEPTH_LIMIT)
		return fail(call, -ENAMETOOLONG,
			    "the path %.200s... is more than %d levels deep: leave it out with "
			    ".dockerignore",
			    path, DEPTH_LIMIT);
	return call_check(call);
}

static int cannot_read(struct walk *walk, int error)
{
	return fail(walk->call, -error, "cannot read %.300s (%s)", buf_text(&walk->path),
		    strerror(error));
}

static int add_file(struct walk *walk, int directory, const char *entry, const struct stat *status)
{
	struct file_list *list = walk->list;
	const char *path = buf_text(&walk->path), *name = buf_text(&walk->name);
	ssize_t length = 0;

	if (S_ISLNK(status->st_mode) &&
	    (length = readlinkat(directory, entry, walk->target, PATH_MAX)) < 0)
		return cannot_read(walk, errno);
	if (list->count == FILE_LIST_LIMIT)
		return fail(walk->call, -E2BIG,
			    "a COPY may take %d files at most: leave some out with .dockerignore",
			    FILE_LIST_LIMIT);

	if (list->count == list->capacity) {
		list->capacity = list->capacity * 2 + 4;
		list->files = xreallocarray(list->files, list->capacity, sizeof(*list->files));
	}
	list->files[list->count] = (struct listed_file){
		.name = xstrdup(name),
		.path = streq(path, name) ? NULL : xstrdup(path),
		.target = S_ISLNK(status->st_mode) ? xstrndup(walk->target, length) : NULL,
		.mode = status->st_mode,
		.order = list->count,
		.size = S_ISREG(status->st_mode) ? status->st_size : length,
		.modified = status->st_mtime,
	};
	list->count++;
	return 0;
}

/* The path from where the walk began. */
static const char *path_in_tree(const struct walk *walk)
{
	const char *rest = buf_text(&walk->path) + walk->root_length;

	return rest + (*rest == '/');
}

static bool may_keep_below(const struct walk *walk, const struct verdicts *verdicts)
{
	const struct file_filter *filter = walk->filter;

	if (verdicts->ignored.ignored && !ignore_may_keep_below(filter->ignored, walk->path.data))
		return false;
	return !verdicts->excluded.ignored ||
	       ignore_may_keep_below(filter->excluded, path_in_tree(walk));
}

static int visit_children(struct walk *walk, const struct verdicts *verdicts);

static int visit(struct walk *walk, const struct verdicts *verdicts, int directory,
		 const char *entry)
{
	struct stat status;

	if (!may_keep_below(walk, verdicts) ||
	    context_is_in_mount(walk->filter->context, buf_text(&walk->path)))
		return 0;
	if (fstatat(directory, entry, &status, AT_SYMLINK_NOFOLLOW) < 0) {
		if (errno == ENOENT)
			return 0;
		return cannot_read(walk, errno);
	}

	if (!verdicts->ignored.ignored && !verdicts->excluded.ignored) {
		int r = add_file(walk, directory, entry, &status);
		if (r < 0)
			return r;
	}
	if (!S_ISDIR(status.st_mode))
		return 0;
	return visit_children(walk, verdicts);
}

static void descend(struct buf *path, const char *entry)
{
	if (path->length > 0)
		buf_putc(path, '/');
	buf_puts(path, entry);
}

static int visit_child(struct walk *walk, const struct verdicts *parent, int directory,
		       const char *entry)
{
	size_t path_length = walk->path.length, name_length = walk->name.length;

	descend(&walk->path, entry);
	descend(&walk->name, entry);
	walk->depth++;

	struct verdicts verdicts = {
		ignore_judge(walk->filter->ignored, &parent->ignored, walk->path.data),
		ignore_judge(walk->filter->excluded, &parent->excluded, path_in_tree(walk)),
	};
	int r = walk_check(walk->call, walk->path.data, walk->depth);
	if (r == 0)
		r = visit(walk, &verdicts, directory, entry);

	walk->depth--;
	buf_truncate(&walk->path, path_length);
	buf_truncate(&walk->name, name_length);
	return r;
}

static int visit_children(struct walk *walk, const struct verdicts *verdicts)
{
	int fd = context_open_directory(walk->call, walk->filter->context, buf_text(&walk->path));
	if (fd < 0)
		return fd;

	AUTO_DIR *directory = must_have(fdopendir(fd));
	for (const struct dirent *entry; errno = 0, entry = readdir(directory);) {
		if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
			continue;

		int r = visit_child(walk, verdicts, fd, entry->d_name);
		if (r < 0)
			return r;
	}
	if (errno)
		return cannot_read(walk, errno);
	return 0;
}

static void walk_free(struct walk *walk)
{
	buf_free(&walk->path);
	buf_free(&walk->name);
}

int file_list_add_tree(struct call *call, const struct file_filter *filter, const char *path,
		       const char *name, struct file_list *list)
{
	AUTO(walk_free) struct walk walk = { call, filter, list, .root_length = strlen(path) };
	struct verdicts verdicts = { ignore_judge_path(filter->ignored, path) };
	AUTO_FREE char *parent = path_parent(path);

	AUTO_CLOSE int directory = context_open_directory(call, filter->context, parent);
	if (directory < 0)
		return directory;

	buf_puts(&walk.path, path);
	buf_puts(&walk.name, name);
	return visit(&walk, &verdicts, directory, *path ? basename(path) : ".");
}

static int compare_names(const void *name, const void *file)
{
	return path_compare(name, ((const struct listed_file *)file)->name);
}

static int compare_files(const void *first, const void *second)
{
	const struct listed_file *a = first, *b = second;

	return path_compare(a->name, b->name) ?: (int)a->order - (int)b->order;
}

/* Trees that were laid over one another may disagree on what is a directory. */
static int check_parents(struct call *call, const struct file_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		if (!list->files[i].path)
			continue;

		AUTO_FREE char *name = path_parent(list->files[i].name);
		const struct listed_file *parent = bsearch(name, list->files, list->count,
							   sizeof(*list->files), compare_names);
		if (parent && !S_ISDIR(parent->mode))
			return fail(call, -ENOTDIR,
				    "%.200s would take the place of a directory that holds %.200s: "
				    "copy them to different places",
				    listed_file_path(parent), list->files[i].path);
	}
	return 0;
}

int file_list_finish(struct call *call, struct file_list *list, const char **replaced)
{
	size_t kept = 0;
	bool replaces = false;

	*replaced = NULL;
	if (list->count > 0)
		qsort(list->files, list->count, sizeof(*list->files), compare_files);

	for (size_t i = 0; i < list->count; i++) {
		struct listed_file *file = &list->files[i], *next = file + 1;

		if (i + 1 < list->count && streq(file->name, next->name)) {
			replaces |= !S_ISDIR(file->mode) &&
				    !streq(listed_file_path(file), listed_file_path(next));
			listed_file_free(file);
			continue;
		}
		if (replaces)
			*replaced = *replaced ?: file->name;
		list->files[kept++] = *file;
	}
	list->count = kept;
	return check_parents(call, list);
}

void file_totals_add(struct file_totals *totals, const struct file_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		totals->count += !S_ISDIR(list->files[i].mode);
		if (S_ISREG(list->files[i].mode))
			totals->size += list->files[i].size;
	}
}

void buf_add_file_totals(struct buf *buf, const struct file_totals *totals)
{
	buf_printf(buf, "%zu file%s, ", totals->count, totals->count == 1 ? "" : "s");
	buf_add_size(buf, (double)totals->size);
}
