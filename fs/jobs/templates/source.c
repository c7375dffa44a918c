#include "source.h"

#include <dirent.h>
#include <fcntl.h>

#include <e2bfs/base/localfs.h>

#include "pattern.h"
#include "sdk_pattern.h"

#define ALTERNATIVE_LIMIT 1024
#define SEGMENT_LIMIT 63

/* One pass over the context, for one pattern. */
struct search {
	struct call *call;
	const struct file_filter *filter;
	enum source_dialect dialect;
	struct matches *matches;

	struct words segments;
	bool directories_only;
};

/* What the search knows of the file at which it stands. */
struct place {
	struct match file;
	/* Bit N: its name matches the first N segments. "**" makes several true at once. */
	uint64_t matched;
	unsigned depth;
	struct ignore_verdict verdict;
};

static void match_free(struct match *match)
{
	free(match->name);
	free(match->path);
}

void matches_free(struct matches *matches)
{
	for (size_t i = 0; i < matches->count; i++)
		match_free(&matches->items[i]);
	free(matches->items);
	*matches = (struct matches){ 0 };
}

static void place_free(struct place *place)
{
	match_free(&place->file);
}

static int add_match(struct search *search, const struct match *file)
{
	struct matches *matches = search->matches;

	if (matches->count == FILE_LIST_LIMIT)
		return fail(search->call, -E2BIG, "a source may match %d files at most",
			    FILE_LIST_LIMIT);
	if (matches->count == matches->capacity) {
		matches->capacity = matches->capacity * 2 + 4;
		matches->items = xreallocarray(matches->items, matches->capacity, sizeof(*file));
	}
	matches->items[matches->count++] =
		(struct match){ xstrdup(file->name), xstrdup(file->path), file->mode };
	return 0;
}

static uint64_t bit(size_t index)
{
	return UINT64_C(1) << index;
}

static bool is_globstar(const struct search *search, size_t index)
{
	return search->dialect != SOURCE_DOCKER && streq(search->segments.items[index], "**");
}

/* "**" may also stand for no directory at all. */
static uint64_t skip_globstars(const struct search *search, uint64_t matched)
{
	for (size_t i = 0; i < search->segments.count; i++)
		if (matched & bit(i) && is_globstar(search, i))
			matched |= bit(i + 1);
	return matched;
}

static bool segment_matches(const struct search *search, size_t index, const char *entry)
{
	if (search->dialect == SOURCE_SDK)
		return sdk_pattern_matches(search->segments.items[index], entry);
	return pattern_matches(search->segments.items[index], entry, PATTERN_SOURCE);
}

static uint64_t advance(const struct search *search, uint64_t matched, const char *entry,
			bool with_globstars)
{
	uint64_t next = 0;

	for (size_t i = 0; i < search->segments.count; i++) {
		if (!(matched & bit(i)))
			continue;
		if (!is_globstar(search, i))
			next |= segment_matches(search, i, entry) ? bit(i + 1) : 0;
		else if (with_globstars)
			next |= bit(i);
	}
	return skip_globstars(search, next);
}

/* The only name that can match in this directory, if there is just one. */
static const char *only_entry(const struct search *search, const struct place *place)
{
	for (size_t i = 0; i < search->segments.count; i++) {
		const char *segment = search->segments.items[i];
		if (place->matched == bit(i) && pattern_is_literal(segment) &&
		    !strchr(segment, '('))
			return segment;
	}
	return NULL;
}

static bool is_named(const struct search *search, const struct place *parent,
		     const struct place *place)
{
	size_t count = search->segments.count;

	/* "x/" with "**" after it does not name a plain file x. */
	return place->matched & bit(count) &&
	       (S_ISDIR(place->file.mode) ||
		(!search->directories_only && parent->matched & bit(count - 1)));
}

static bool is_hidden(const struct search *search, const struct place *place)
{
	return place->verdict.ignored &&
	       !(S_ISDIR(place->file.mode) &&
		 ignore_may_keep_below(search->filter->ignored, place->file.path));
}

/* Moves to where a link leads, if the build may see that. */
static void follow_link(struct search *search, struct place *place)
{
	const struct context *context = search->filter->context;
	AUTO(place_free) struct place end = { 0 };
	struct stat status;

	int r = context_resolve(context, place->file.path, &end.file.path);
	search->matches->met_way_out |= r == -EXDEV || r == -EDEADLK;
	if (r < 0 ||
	    fstatat(context->fd, end.file.path, &status, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
		return;

	end.file.mode = status.st_mode;
	end.verdict = ignore_judge_path(search->filter->ignored, end.file.path);
	if (is_hidden(search, &end)) {
		search->matches->met_ignored = true;
		return;
	}

	free(place->file.path);
	place->file.path = TAKE(end.file.path);
	place->file.mode = end.file.mode;
	place->verdict = end.verdict;
}

static int visit_children(struct search *search, const struct place *place);

static int visit(struct search *search, const struct place *parent, int directory,
		 const char *entry)
{
	AUTO(place_free) struct place place = { .depth = parent->depth + 1 };
	struct stat status;

	if (!(place.matched = advance(search, parent->matched, entry, true)))
		return 0;
	place.file.name = path_join(parent->file.name, entry);
	place.file.path = path_join(parent->file.path, entry);

	int r = walk_check(search->call, place.file.name, place.depth);
	if (r < 0)
		return r;
	if (context_is_in_mount(search->filter->context, place.file.path)) {
		search->matches->met_way_out = true;
		return 0;
	}
	if (fstatat(directory, entry, &status, AT_SYMLINK_NOFOLLOW) < 0) {
		if (errno == ENOENT)
			return 0;
		return fail(search->call, -errno, "cannot read %.300s (%s)", place.file.path,
			    strerror(errno));
	}

	place.file.mode = status.st_mode;
	place.verdict = ignore_judge(search->filter->ignored, &parent->verdict, place.file.path);
	search->matches->met_ignored |= place.verdict.ignored;
	if (is_hidden(search, &place))
		return 0;

	/* "**" leads through no link, so that a loop of them ends. */
	if (S_ISLNK(status.st_mode)) {
		place.matched = advance(search, parent->matched, entry, false);
		follow_link(search, &place);
	}
	if (is_named(search, parent, &place))
		return add_match(search, &place.file);
	if (!S_ISDIR(place.file.mode) || !place.matched)
		return 0;
	return visit_children(search, &place);
}

static int visit_children(struct search *search, const struct place *place)
{
	int fd = context_open_directory(search->call, search->filter->context, place->file.path);
	if (fd < 0)
		return fd;

	AUTO_DIR *directory = must_have(fdopendir(fd));
	const char *only = only_entry(search, place);
	if (only)
		return visit(search, place, fd, only);

	for (const struct dirent *entry; errno = 0, entry = readdir(directory);) {
		if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
			continue;

		int r = visit(search, place, fd, entry->d_name);
		if (r < 0)
			return r;
	}
	if (errno)
		return fail(search->call, -errno, "cannot list %.300s (%s)", place->file.path,
			    strerror(errno));
	return 0;
}

char *source_clean(const char *source)
{
	AUTO_FREE char *rooted = xasprintf("/%s", source);

	return path_clean(rooted);
}

static int search_for(struct search *search, const char *pattern)
{
	AUTO_FREE char *clean = source_clean(pattern);
	struct place root = { .file = { "", "", S_IFDIR } };

	words_free(&search->segments);
	for (char *rest = clean; rest && *rest;) {
		const char *segment = strsep(&rest, "/");
		const char *oddity =
			search->dialect == SOURCE_SDK ? sdk_pattern_oddity(segment) : NULL;

		if (oddity)
			return fail(
				search->call, -EINVAL,
				"%.200s has %s, which only E2B's SDK reads: name the files in a "
				"simpler way",
				pattern, oddity);
		words_add(&search->segments, segment, strlen(segment));
	}
	if (search->segments.count > SEGMENT_LIMIT)
		return fail(search->call, -E2BIG, "a source may be %d directories deep at most",
			    SEGMENT_LIMIT);

	search->directories_only = search->dialect == SOURCE_SDK &&
				   (ends_with(pattern, "/") || ends_with(pattern, "/."));
	root.matched = skip_globstars(search, bit(0));
	if (root.matched & bit(search->segments.count))
		return add_match(search, &root.file);
	return visit_children(search, &root);
}

/* As a walk would meet them, so a directory comes before a longer name that begins like it. */
static int compare_matches(const void *first, const void *second)
{
	const char *a = ((const struct match *)first)->name;
	const char *b = ((const struct match *)second)->name;

	while (*a && *a == *b)
		a++, b++;
	return (*a == '/' ? 1 : (unsigned char)*a) - (*b == '/' ? 1 : (unsigned char)*b);
}

static void search_free(struct search *search)
{
	words_free(&search->segments);
}

int source_match(struct call *call, const struct file_filter *filter, const char *source,
		 enum source_dialect dialect, struct matches *out)
{
	AUTO(search_free) struct search search = { call, filter, dialect, out };
	AUTO_WORDS patterns = { 0 };

	if (dialect != SOURCE_SDK)
		words_add(&patterns, source, strlen(source));
	else if (!sdk_pattern_expand(source, ALTERNATIVE_LIMIT, &patterns))
		return fail(call, -E2BIG, "the braces in %.200s have too many alternatives",
			    source);

	for (size_t i = 0; i < patterns.count; i++) {
		if (dialect == SOURCE_SDK && !*patterns.items[i])
			continue;

		int r = search_for(&search, patterns.items[i]);
		if (r < 0)
			return r;
	}
	if (out->count > 0)
		qsort(out->items, out->count, sizeof(*out->items), compare_matches);
	return 0;
}
