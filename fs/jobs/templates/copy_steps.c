#include "copy_steps.h"

#include "pattern.h"
#include "sdk_pattern.h"
#include "source.h"
#include "unpack.h"

#define SERVER_WILDCARDS "*?[{"
#define SHELL_SPECIALS "\\\"`$"

struct copier {
	struct call *call;
	struct recipe *recipe;
	const struct copy *copy;
	struct build_steps *out;

	struct ignore_rules excluded;
	struct file_filter filter;
	char *clean; /* The source. */
	enum source_dialect dialect;
	struct matches matches;
};

/* Where the matches go in a parcel, and what its step calls them. */
struct layout {
	char *source;
	char *base; /* Is left off their names. NULL: they lose their directories, as in Docker. */
};

#define remark(copier, level, ...)                                                                 \
	recipe_remark((copier)->recipe, level, (copier)->copy->line, __VA_ARGS__)

void build_steps_free(struct build_steps *steps)
{
	for (size_t i = 0; i < steps->parcel_count; i++)
		file_list_free(&steps->parcels[i].list);
	free(steps->parcels);
	json_object_put(steps->all);
}

static void copier_free(struct copier *copier)
{
	ignore_rules_free(&copier->excluded);
	free(copier->clean);
	matches_free(&copier->matches);
}

static void layout_free(struct layout *layout)
{
	free(layout->source);
	free(layout->base);
}

static bool has_wildcard(const struct copier *copier)
{
	return strpbrk(copier->clean, "*?[");
}

/* The segments before the first that has one of the characters. The caller owns the result. */
static char *literal_start(const char *source, const char *characters)
{
	const char *special = strpbrk(source, characters);
	if (!special)
		return source_clean(source);

	const char *slash = memrchr(source, '/', special - source) ?: source;
	AUTO_FREE char *start = xstrndup(source, slash - source);
	return source_clean(start);
}

/* Whether the server, given this source, would move that path of the parcel. */
static bool server_moves(const char *source, const char *path)
{
	AUTO_FREE char *moved = literal_start(source, SERVER_WILDCARDS);
	AUTO_FREE char *from_root = path_clean(source);

	return *source && *source != '/' && !path_climbs_out(from_root) && is_utf8(source) &&
	       !strpbrk(source, SHELL_SPECIALS) && streq(moved, path);
}

/* For a directory whose content is to go to the destination as it is. */
static struct layout layout_below(const struct copier *copier, const char *directory)
{
	if (server_moves(copier->copy->source, directory))
		return (struct layout){ xstrdup(copier->copy->source), xstrdup("") };
	return (struct layout){ xstrdup("."), xstrdup(directory) };
}

/* For one file. Only the server knows whether it gets the destination's name or goes into it. */
static struct layout layout_of_file(const struct copier *copier, const struct match *file)
{
	AUTO_BUF source = { 0 };

	if (server_moves(copier->copy->source, file->name))
		return (struct layout){ xstrdup(copier->copy->source), xstrdup("") };
	if (!is_utf8(basename(file->name)))
		return (struct layout){ xstrdup(".") };

	for (const char *at = basename(file->name); *at; at++)
		buf_printf(&source, "%s%c",
			   strchr(SERVER_WILDCARDS SHELL_SPECIALS, *at) ? "\\" : "", *at);
	return (struct layout){ buf_take(&source) };
}

static bool are_files_of(const struct matches *matches, const char *directory)
{
	for (size_t i = 0; i < matches->count; i++) {
		AUTO_FREE char *parent = path_parent(matches->items[i].name);
		if (S_ISDIR(matches->items[i].mode) || !streq(parent, directory))
			return false;
	}
	return true;
}

/* With --parents, "/./" says where the kept part begins. */
static struct layout layout_with_parents(const struct copier *copier)
{
	const char *source = copier->copy->source;
	AUTO_FREE char *start = xstrndup(source, (strstr(source, "/./") ?: source) - source);

	return (struct layout){ xstrdup("."), literal_start(start, "*?[") };
}

static struct layout choose_layout(struct copier *copier)
{
	const struct copy *copy = copier->copy;
	const struct match *first = &copier->matches.items[0];
	bool is_alone = copier->matches.count == 1;
	AUTO_FREE char *parent = path_parent(first->name);

	if (copy->keeps_parents)
		return layout_with_parents(copier);
	if (copier->dialect == SOURCE_SDK) {
		AUTO_FREE char *start = literal_start(copy->source, SERVER_WILDCARDS "(\\");
		return layout_below(copier, start);
	}
	if (is_alone && S_ISDIR(first->mode))
		return layout_below(copier, first->name);
	if (is_alone && !(has_wildcard(copier) && copy->into_directory))
		return layout_of_file(copier, first);
	if (are_files_of(&copier->matches, parent))
		return layout_below(copier, parent);

	remark(copier, NOTE,
	       "as in Docker, the files that %.200s matches, and those in the directories that it "
	       "matches, go straight to the destination: COPY --parents keeps their paths",
	       copy->source);
	return (struct layout){ xstrdup(".") };
}

static const char *name_in(const struct layout *layout, const struct match *match)
{
	if (layout->base)
		return path_below(match->name, layout->base) ?: match->name;
	if (S_ISDIR(match->mode))
		return "";
	return basename(match->name);
}

/* Takes over the list. */
static void add_parcel(struct copier *copier, const char *const arguments[4],
		       struct file_list *list)
{
	struct build_steps *out = copier->out;
	json_object *step = steps_add(out->all, "COPY", NULL);

	for (size_t i = 0; i < 4; i++)
		step_add_argument(step, arguments[i]);
	out->parcels = xreallocarray(out->parcels, out->parcel_count + 1, sizeof(*out->parcels));
	out->parcels[out->parcel_count++] =
		(struct parcel){ copier->filter.context, copier->copy, step, *list };
	*list = (struct file_list){ 0 };
}

static void add_directories(struct copier *copier, bool only_parent)
{
	const struct copy *copy = copier->copy;

	if (only_parent ? copy->parent_exists : copy->destination_exists)
		return;
	steps_add_directories(copier->out->all, copy->destination, only_parent, copy->owner);
	/* Docker's 0644 would shut out the user of a sandbox, who is seldom root. */
	if (*copy->mode >= '0' && *copy->mode <= '7' && !streq(copy->mode, "0755"))
		remark(copier, NOTE,
		       "a directory that has to be made for this gets mode 0755, not %s as in "
		       "Docker: "
		       "use RUN chmod if that matters",
		       copy->mode);
}

/* Whether the destination may be the new name of one file, and so is not to be made a directory. */
static bool may_rename(const struct copier *copier)
{
	return copier->matches.count == 1 && !S_ISDIR(copier->matches.items[0].mode) &&
	       !copier->copy->into_directory && !copier->copy->keeps_parents &&
	       copier->dialect != SOURCE_SDK;
}

static const char *choose_owner(struct copier *copier)
{
	const char *owner = copier->copy->owner;

	/* The server would give the files to the present user. Docker gives them to root. */
	if (!*owner && copier->copy->follows_user)
		return "root";
	/* The server adds a group of the same name, and goes on if chown fails. Debian has none for
	 * nobody; of other users, only the image knows. */
	if (streq(owner, "nobody"))
		return "nobody:";
	if (owner[strspn(owner, "0123456789")] && !strchr(owner, ':') && !streq(owner, "root"))
		remark(copier, NOTE,
		       "E2B takes the group to be %.80s too: if that is not the user's, write "
		       "--chown=%.80s:GROUP",
		       owner, owner);
	return owner;
}

/* Returns 1 if anything is left to copy. */
static int add_matches(struct copier *copier)
{
	const struct copy *copy = copier->copy;
	AUTO(layout_free) struct layout layout = choose_layout(copier);
	AUTO(file_list_free) struct file_list list = { 0 };
	const char *replaced;
	int r = 0;

	for (size_t i = 0; r == 0 && i < copier->matches.count; i++) {
		const struct match *match = &copier->matches.items[i];

		if (S_ISLNK(match->mode))
			remark(copier, WARNING,
			       "%.200s is copied as a link, since it leads to nothing in the "
			       "context",
			       match->name);
		r = file_list_add_tree(copier->call, &copier->filter, match->path,
				       name_in(&layout, match), &list);
	}
	if (r == 0)
		r = file_list_finish(copier->call, &list, &replaced);
	if (r < 0 || list.count == 0)
		return r;
	if (replaced)
		remark(copier, WARNING, "several files become %.200s, and only the last is kept",
		       replaced);

	add_directories(copier, may_rename(copier));
	const char *owner = choose_owner(copier);
	add_parcel(copier, (const char *[]){ layout.source, copy->destination, owner, copy->mode },
		   &list);
	return 1;
}

/* Returns 1 if the match is an archive, and has been seen to. */
static int add_if_archive(struct copier *copier, const struct match *match)
{
	const struct copy *copy = copier->copy;
	AUTO(file_list_free) struct file_list list = { 0 };
	const char *program;

	if (!copy->unpacks || !S_ISREG(match->mode))
		return 0;
	int r = unpack_recognize(copier->call, copier->filter.context, match->path, &program);
	if (r <= 0)
		return r;
	r = file_list_add_tree(copier->call, &copier->filter, match->path, UNPACK_NAME, &list);
	if (r < 0)
		return r;

	AUTO_FREE char *script = unpack_script(copy->destination, copy->owner);
	add_directories(copier, false);
	add_parcel(copier, (const char *[]){ UNPACK_NAME, UNPACK_DIRECTORY "/", "root", "" },
		   &list);
	steps_add_script_for_root(copier->out->all, script);
	remark(copier, NOTE, "%.200s is unpacked by the image's tar%s%s", match->name,
	       program ? ", which needs " : "", program ?: "");
	return steps_check_count(copier->call, json_object_array_length(copier->out->all)) ?: 1;
}

/* Takes away the matches that are not to be copied as they are, and returns their count. */
static int sift_matches(struct copier *copier)
{
	struct matches *matches = &copier->matches;
	size_t kept = 0, count = matches->count;
	int r = 0;

	for (size_t i = 0; i < count; i++) {
		struct match match = matches->items[i];

		if (r >= 0)
			r = !S_ISDIR(match.mode) &&
			    ignore_judge_path(&copier->excluded, basename(match.name)).ignored;
		if (r == 0)
			r = add_if_archive(copier, &match);
		if (r > 0) {
			free(match.name);
			free(match.path);
		} else {
			matches->items[kept++] = match;
		}
	}
	matches->count = kept;
	return r < 0 ? r : (int)(count - kept);
}

static bool has_sdk_wildcard(const char *source)
{
	AUTO_WORDS patterns = { 0 };

	return sdk_pattern_has_group(source) || !sdk_pattern_expand(source, 1, &patterns) ||
	       !streq(patterns.items[0], source);
}

static int find_matches(struct copier *copier)
{
	const char *source = copier->copy->source;

	if (strchr(source, '[') && !pattern_is_whole(source))
		return fail(copier->call, -EINVAL, "the source %.200s has a [ with no ]: %s",
			    source,
			    *source == '[' && ends_with(source, ",")
				    ? "a JSON array needs double quotes, and no last comma"
				    : "write [[] for a [");

	copier->dialect = copier->copy->keeps_parents ? SOURCE_PARENTS : SOURCE_DOCKER;
	int r = source_match(copier->call, &copier->filter, source, copier->dialect,
			     &copier->matches);
	if (r < 0)
		return r;

	if (copier->matches.count == 0 && has_sdk_wildcard(source)) {
		remark(copier, NOTE,
		       "%.200s is read as E2B's SDK reads it: Docker would find nothing", source);
		copier->dialect = SOURCE_SDK;
		return source_match(copier->call, &copier->filter, source, SOURCE_SDK,
				    &copier->matches);
	}
	if (copier->dialect == SOURCE_DOCKER && strstr(source, "**"))
		remark(copier, WARNING,
		       "as in Docker, ** is only *: COPY --parents makes it go through "
		       "directories");
	if (strstr(source, "[!"))
		remark(copier, WARNING, "as in Docker, [! does not negate: write [^ for that");
	return 0;
}

/* As in Docker, a wildcard may match nothing, but the directory in which it looks must be there. */
static bool may_be_missing(const struct copier *copier)
{
	AUTO_FREE char *start = literal_start(copier->clean, "*?[\\");
	AUTO_MATCHES found = { 0 };
	struct call quiet = { 0 };

	if (copier->dialect == SOURCE_SDK || !has_wildcard(copier))
		return false;
	if (copier->copy->keeps_parents)
		return true;
	return source_match(&quiet, &copier->filter, start, SOURCE_DOCKER, &found) == 0 &&
	       found.count > 0 && S_ISDIR(found.items[0].mode);
}

static int explain_nothing(struct copier *copier)
{
	const char *source = copier->copy->source;
	const struct matches *matches = &copier->matches;
	AUTO_FREE char *from_root = path_clean(source);

	if (may_be_missing(copier)) {
		if (strchr(source, '['))
			remark(copier, WARNING,
			       "%.200s matches nothing, and is skipped ([ begins a wildcard: write "
			       "[[] for a [)",
			       source);
		else if (matches->met_ignored)
			remark(copier, WARNING,
			       "%.200s matches nothing that %s keeps, and is skipped", source,
			       copier->filter.ignored->name);
		else
			remark(copier, NOTE, "%.200s matches nothing, and is skipped", source);
		return 0;
	}

	if (matches->met_ignored)
		return fail(copier->call, -ENOENT, "the source %.200s is excluded by %s", source,
			    copier->filter.ignored->name);
	if (matches->met_way_out)
		return fail(copier->call, -ENOENT,
			    "the source %.200s leads out of the context, by a link or a mount",
			    source);
	if (*source == '/' || path_climbs_out(from_root))
		return fail(copier->call, -ENOENT,
			    "the source %.200s is outside the context: move it inside", source);
	return fail(copier->call, -ENOENT, "the source %.200s is not in the context", source);
}

int copy_steps_add(struct call *call, const struct context *context,
		   const struct ignore_rules *ignored, struct recipe *recipe,
		   const struct copy *copy, struct build_steps *out)
{
	AUTO(copier_free) struct copier copier = { call, recipe, copy, out };
	AUTO_FREE char *from_root = path_clean(copy->source);
	int r = 0;

	copier.filter = (struct file_filter){ context, ignored, &copier.excluded };
	copier.clean = source_clean(copy->source);
	for (size_t i = 0; r == 0 && i < copy->excluded.count; i++)
		r = ignore_rules_add(call, &copier.excluded, copy->excluded.items[i]);
	if ((r = r ?: find_matches(&copier)) < 0)
		return r;
	if (path_climbs_out(from_root))
		remark(&copier, WARNING,
		       "as in Docker, %.200s cannot leave the context: it is ./%.200s",
		       copy->source, copier.clean);

	int sifted = sift_matches(&copier);
	if (sifted < 0)
		return sifted;
	if (copier.matches.count > 0 && (r = add_matches(&copier)) < 0)
		return r;
	if (r == 0 && sifted == 0)
		return explain_nothing(&copier);
	return 0;
}
