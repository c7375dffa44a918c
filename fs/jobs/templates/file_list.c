#include "file_list.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>

#include "pattern.h"

#define ALTERNATIVE_LIMIT 1024
#define SEGMENT_LIMIT 63
/* Each level of the walk holds a descriptor, and some of a thread's small stack. */
#define DEPTH_LIMIT 256

/* One pass over the context, for one pattern. */
struct walk {
	struct call *call;
	const struct context *context;
	const struct ignore_rules *rules;
	struct file_list *list;

	struct words segments;
	bool directories_only;
	struct buf path;
	unsigned depth;

	/* Scratch space, kept off the stack. */
	char target[PATH_MAX];
	struct call quiet;

	/* Why nothing may have been found. */
	bool met_ignored, met_way_out;
};

/* What the walk knows of the path at which it stands. */
struct place {
	/* Bit N: the path matches the pattern's first N segments. "**" makes several true at once.
	 */
	uint64_t matched;
	bool taken_whole; /* A directory that the pattern names, or one below such. */
	struct ignore_verdict verdict;
};

DEFINE_CLEANUP(DIR, closedir)

static void listed_file_free(struct listed_file *file)
{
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

static int cannot_read(struct walk *walk, int error)
{
	return fail(walk->call, -error, "cannot read %.300s (%s)", buf_text(&walk->path),
		    strerror(error));
}

static int add_file(struct walk *walk, int directory, const char *name, const struct stat *status)
{
	struct file_list *list = walk->list;
	bool is_link = S_ISLNK(status->st_mode);

	ssize_t length = is_link ? readlinkat(directory, name, walk->target, PATH_MAX) : 0;
	if (length < 0)
		return cannot_read(walk, errno);
	if (list->count == FILE_LIST_LIMIT)
		return fail(walk->call, -E2BIG,
			    "a COPY may take %d files at most: leave some out with .dockerignore",
			    FILE_LIST_LIMIT);

	if (list->count == list->capacity) {
		list->capacity = list->capacity * 2 + 4;
		list->files = xreallocarray(list->files, list->capacity, sizeof(*list->files));
	}
	list->files[list->count++] = (struct listed_file){
		.path = xstrdup(buf_text(&walk->path)),
		.target = is_link ? xstrndup(walk->target, length) : NULL,
		.mode = status->st_mode,
		.size = S_ISREG(status->st_mode) ? status->st_size : length,
		.modified = status->st_mtime,
	};
	return 0;
}

static uint64_t bit(size_t index)
{
	return UINT64_C(1) << index;
}

static bool is_globstar(const struct walk *walk, size_t index)
{
	return streq(walk->segments.items[index], "**");
}

/* "**" may also stand for no directory at all. */
static uint64_t skip_globstars(const struct walk *walk, uint64_t matched)
{
	for (size_t i = 0; i < walk->segments.count; i++)
		if (matched & bit(i) && is_globstar(walk, i))
			matched |= bit(i + 1);
	return matched;
}

static uint64_t advance(const struct walk *walk, uint64_t matched, const char *name,
			bool with_globstars)
{
	uint64_t next = 0;

	for (size_t i = 0; i < walk->segments.count; i++) {
		if (!(matched & bit(i)))
			continue;
		if (is_globstar(walk, i))
			next |= with_globstars ? bit(i) : 0;
		else if (pattern_matches(walk->segments.items[i], name, PATTERN_SOURCE))
			next |= bit(i + 1);
	}
	return skip_globstars(walk, next);
}

static bool wants_children(const struct walk *walk, const struct place *place)
{
	return place->taken_whole || place->matched & ~bit(walk->segments.count);
}

/* The only name that can match in this directory, if there is just one. */
static const char *only_name(const struct walk *walk, const struct place *place)
{
	for (size_t i = 0; i < walk->segments.count && !place->taken_whole; i++)
		if (place->matched == bit(i) && pattern_is_literal(walk->segments.items[i]))
			return walk->segments.items[i];
	return NULL;
}

/* Neither "x/" nor "x/" with "**" after it names a plain file x. */
static bool may_name_file(const struct walk *walk, const struct place *parent)
{
	return !walk->directories_only && parent->matched & bit(walk->segments.count - 1);
}

static int visit_children(struct walk *walk, const struct place *place);

/* A link is followed only if the pattern goes on past it, and never for "**". */
static int visit_past_link(struct walk *walk, const struct place *parent, const char *name,
			   struct place *place)
{
	place->matched = advance(walk, parent->matched, name, false);
	if (parent->taken_whole || !wants_children(walk, place))
		return 0;

	AUTO_CLOSE int fd = context_open_directory(&walk->quiet, walk->context, walk->path.data);
	walk->met_way_out |= fd == -EXDEV || fd == -EDEADLK;
	return fd < 0 ? 0 : visit_children(walk, place);
}

static int visit(struct walk *walk, const struct place *parent, int directory, const char *name)
{
	const char *path = walk->path.data;
	struct place place = { .matched = advance(walk, parent->matched, name, true) };
	struct stat status;

	if (!place.matched && !parent->taken_whole)
		return 0;
	if (context_is_in_mount(walk->context, path)) {
		walk->met_way_out = true;
		return 0;
	}
	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : cannot_read(walk, errno);

	bool is_directory = S_ISDIR(status.st_mode), is_link = S_ISLNK(status.st_mode);
	bool named = place.matched & bit(walk->segments.count) &&
		     (is_directory || is_link || may_name_file(walk, parent));

	place.verdict = ignore_judge(walk->rules, &parent->verdict, path);
	place.taken_whole =
		parent->taken_whole || (named && is_directory && !place.verdict.ignored);
	if (place.verdict.ignored) {
		walk->met_ignored |= named || !(place.matched & parent->matched);
		if (!ignore_may_keep_below(walk->rules, path))
			return 0;
	} else if (named || parent->taken_whole) {
		int r = add_file(walk, directory, name, &status);
		if (r < 0)
			return r;
	}

	if (is_link)
		return visit_past_link(walk, parent, name, &place);
	return is_directory && wants_children(walk, &place) ? visit_children(walk, &place) : 0;
}

static int check_path(struct walk *walk)
{
	if (walk->path.length >= PATH_MAX)
		return fail(walk->call, -ENAMETOOLONG, "the path %.200s... is too long",
			    walk->path.data);
	if (walk->depth > DEPTH_LIMIT)
		return fail(walk->call, -ENAMETOOLONG,
			    "the path %.200s... is more than %d levels deep: leave it out with "
			    ".dockerignore",
			    walk->path.data, DEPTH_LIMIT);
	return call_check(walk->call);
}

static int visit_name(struct walk *walk, const struct place *parent, int directory,
		      const char *name)
{
	size_t length = walk->path.length;

	buf_puts(&walk->path, length > 0 ? "/" : "");
	buf_puts(&walk->path, name);
	walk->depth++;
	int r = check_path(walk) ?: visit(walk, parent, directory, name);
	walk->depth--;
	buf_truncate(&walk->path, length);
	return r;
}

static int visit_children(struct walk *walk, const struct place *place)
{
	int fd = context_open_directory(walk->call, walk->context, buf_text(&walk->path));
	if (fd < 0)
		return fd;

	AUTO(closedirp) DIR *directory = must_have(fdopendir(fd));
	const char *name = only_name(walk, place);
	if (name)
		return visit_name(walk, place, fd, name);

	for (;;) {
		errno = 0;
		const struct dirent *entry = readdir(directory);
		if (!entry)
			return errno ? cannot_read(walk, errno) : 0;
		if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
			continue;

		int r = visit_name(walk, place, fd, entry->d_name);
		if (r < 0)
			return r;
	}
}

static int visit_root(struct walk *walk)
{
	struct place root = { .matched = skip_globstars(walk, bit(0)) };
	struct stat status;

	root.taken_whole = root.matched & bit(walk->segments.count);
	if (fstat(walk->context->fd, &status) < 0)
		return cannot_read(walk, errno);

	int r = root.taken_whole ? add_file(walk, walk->context->fd, ".", &status) : 0;
	return r < 0 ? r : visit_children(walk, &root);
}

static int collect_pattern(struct walk *walk, const char *pattern)
{
	AUTO_FREE char *clean = path_clean(pattern);

	/* Braces can hide either from the Dockerfile's own check. */
	if (*pattern == '/' || path_climbs_out(clean))
		return fail(walk->call, -EXDEV, "the source %.200s is outside the context",
			    pattern);

	words_free(&walk->segments);
	for (char *rest = *clean ? clean : NULL; rest;) {
		const char *segment = strsep(&rest, "/");
		words_add(&walk->segments, segment, strlen(segment));
	}
	if (walk->segments.count > SEGMENT_LIMIT)
		return fail(walk->call, -E2BIG, "a source may be %d directories deep at most",
			    SEGMENT_LIMIT);

	walk->directories_only = ends_with(pattern, "/") || ends_with(pattern, "/.");
	return visit_root(walk);
}

static int compare_files(const void *a, const void *b)
{
	return path_compare(((const struct listed_file *)a)->path,
			    ((const struct listed_file *)b)->path);
}

/* A pattern may both name a link and go on past it. tar cannot unpack files below a link whose
 * target was left behind, so the link gives way to them. The list is sorted. */
static bool is_passed_link(const struct file_list *list, size_t index)
{
	const struct listed_file *link = &list->files[index];

	for (size_t i = index + 1; link->target && i < list->count; i++) {
		const char *path = list->files[i].path;
		if (!starts_with(path, link->path))
			break;
		if (path[strlen(link->path)] >= '/')
			return path[strlen(link->path)] == '/';
	}
	return false;
}

static void sort_without_repeats(struct file_list *list)
{
	size_t kept = 0;

	qsort(list->files, list->count, sizeof(*list->files), compare_files);
	for (size_t i = 0; i < list->count; i++) {
		if ((kept > 0 && streq(list->files[i].path, list->files[kept - 1].path)) ||
		    is_passed_link(list, i))
			listed_file_free(&list->files[i]);
		else
			list->files[kept++] = list->files[i];
	}
	list->count = kept;
}

static int explain_nothing(const struct walk *walk, const char *source)
{
	const char *cause = "is not in the context";

	if (walk->met_ignored)
		cause = "is excluded by .dockerignore";
	else if (walk->met_way_out)
		cause = "leads out of the context, by a link or a mount";
	else if (strchr(source, '$'))
		cause = "is not in the context (E2B expands no variable in a source)";
	else if (*source == '[' && ends_with(source, ","))
		cause = "is not in the context (a JSON array needs double quotes, and no last "
			"comma)";
	else if (strchr(source, '['))
		cause = "matches nothing in the context ([ begins a wildcard: write [[] for a [)";
	return fail(walk->call, -ENOENT, "the source %.200s %s", source, cause);
}

static void walk_free(struct walk *walk)
{
	words_free(&walk->segments);
	buf_free(&walk->path);
}

int file_list_collect(struct call *call, const struct context *context,
		      const struct ignore_rules *rules, const char *source, struct file_list *out)
{
	AUTO(walk_free) struct walk walk = { call, context, rules, out };
	AUTO_WORDS patterns = { 0 };

	if (!pattern_expand_braces(source, ALTERNATIVE_LIMIT, &patterns))
		return fail(call, -E2BIG, "the braces in %.200s have too many alternatives",
			    source);

	for (size_t i = 0; i < patterns.count; i++) {
		int r = collect_pattern(&walk, patterns.items[i]);
		if (r < 0)
			return r;
	}
	if (out->count == 0)
		return explain_nothing(&walk, source);

	sort_without_repeats(out);
	return 0;
}
