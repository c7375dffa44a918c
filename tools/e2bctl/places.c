#include "places.h"

#include <fcntl.h>
#include <time.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>
#include <e2bfs/e2b/settings.h>

#include "e2bctl.h"

/* A mount logs no sentence again within ten seconds, so one that old may be about our order. */
#define OLDEST_EXPLANATION 12

void places_free(struct places *places)
{
	for (size_t i = 0; i < places->count; i++) {
		free(places->all[i].id);
		free(places->all[i].mountpoint);
		free(places->all[i].prefix);
	}
	free(places->all);
}

/* Returns the ID, borrowed. */
static const char *add_place(struct places *places, const char *mountpoint, const char *id,
			     bool in_fleet)
{
	for (const struct place *place = places->all; place < places->all + places->count; place++)
		if (streq(place->id, id) && streq(place->mountpoint, mountpoint))
			return place->id;

	places->all = xreallocarray(places->all, places->count + 1, sizeof(struct place));
	places->all[places->count] = (struct place){
		.id = xstrdup(id),
		.mountpoint = xstrdup(mountpoint),
		.prefix = in_fleet ? xasprintf("sandboxes/%s/", id) : xstrdup(""),
	};
	return places->all[places->count++].id;
}

static const char *id_of(json_object *sandbox)
{
	const char *id = json_get_string(sandbox, "id", "");

	return is_sandbox_id(id) ? id : NULL;
}

static void add_mount(void *context, const char *mountpoint, uid_t owner)
{
	AUTO_JSON *status = NULL;

	if (owner != getuid() || read_status(&(struct call){ 0 }, mountpoint, &status) < 0)
		return;

	const char *id = id_of(json_get(status, "sandbox", json_type_object));
	if (id)
		add_place(context, mountpoint, id, false);

	json_object *fleet = json_get(status, "sandboxes", json_type_array);
	for (size_t i = 0; fleet && i < json_object_array_length(fleet); i++) {
		id = id_of(json_object_array_get_idx(fleet, i));
		if (id)
			add_place(context, mountpoint, id, true);
	}
}

void places_find(struct places *places)
{
	each_e2bfs_mount(add_mount, places);
}

int places_find_own(struct call *call, struct places *places, const char *chosen, const char **id)
{
	AUTO_FREE char *mountpoint = NULL;
	AUTO_JSON *status = NULL;

	int r = find_mount(call, chosen, &mountpoint);
	if (r == -ENOENT && !chosen)
		return fail(call, r,
			    "you have no sandbox mounted, so give an ID: `e2bctl list` shows them");
	if (r == 0)
		r = read_status(call, mountpoint, &status);
	if (r < 0)
		return r;

	json_object *sandbox = json_get(status, "sandbox", json_type_object);
	AUTO_FREE char *around = sandbox_around(mountpoint);
	if (id_of(sandbox))
		*id = add_place(places, mountpoint, id_of(sandbox), false);
	else if (sandbox)
		return fail(
			call, -EOPNOTSUPP,
			"the sandbox on %s is not one of an account: give the ID of one that is",
			mountpoint);
	else if (!streq(around, mountpoint))
		*id = add_place(places, mountpoint, basename(around), true);
	else
		return fail(call, -EINVAL,
			    "%s has many sandboxes: give an ID, or go into the directory of one",
			    mountpoint);
	return 0;
}

static int open_in_place(struct call *call, const struct place *place, const char *name, int flags)
{
	AUTO_FREE char *path = xasprintf("%s%s", place->prefix, name);

	return open_in_mount(call, place->mountpoint, path, flags);
}

/* Not the mount's `sync`, which would wait for the other sandboxes of a fleet too. */
static int sync_place(struct call *call, const struct place *place)
{
	AUTO_CLOSE int fd = open_in_place(call, place, ".", O_RDONLY | O_DIRECTORY);

	if (fd < 0)
		return fd;
	if (fsync(fd) < 0)
		return fail(
			call, -errno,
			"a change through %s has not arrived in sandbox %s (%m), so nothing was "
			"done: `e2bctl status` names it",
			place->mountpoint, place->id);
	return 0;
}

int places_sync(struct call *call, const struct places *places, const char *id)
{
	int r = 0;

	for (size_t i = 0; i < places->count && r == 0; i++)
		if (streq(places->all[i].id, id))
			r = sync_place(call, &places->all[i]);
	return r;
}

/* A write gives only an errno. The mount has logged the sentence. */
static int explain_refusal(struct call *call, const struct place *place, const char *word, int r)
{
	AUTO_JSON *status = NULL;

	read_status(call, place->mountpoint, &status);
	json_object *errors = json_get(status, "errors", json_type_array);
	for (size_t i = errors ? json_object_array_length(errors) : 0; i-- > 0;) {
		json_object *error = json_object_array_get_idx(errors, i);
		const char *message = json_get_string(error, "message", "");
		double age = (double)time(NULL) - json_get_time(error, "time");
		if (age <= OLDEST_EXPLANATION && strstr(message, place->id))
			return fail(call, r, "%s", message);
	}
	return fail(call, r, "cannot %s sandbox %s (%s): `e2bctl status` may tell why", word,
		    place->id, strerror(-r));
}

/* Returns 1 if it took the order, and 0 if it is read-only. */
static int order_place(struct call *call, const struct place *place, const char *word)
{
	AUTO_FREE char *line = xasprintf("%s\n", word);
	AUTO_CLOSE int fd = open_in_place(call, place, "state", O_WRONLY);

	if (fd == -EROFS)
		return 0;
	if (fd < 0)
		return fd;

	int r = write_all(fd, line, strlen(line));
	if (r < 0)
		return explain_refusal(call, place, word, r);
	return 1;
}

/* The order is left to the API, whose own sentence would not tell why it is asked. */
static int check_key(struct call *call, const struct place *read_only, const char *word)
{
	AUTO(settings_free) struct settings settings = { 0 };

	if (settings_read(call, &settings) == -ENOKEY)
		return fail(call, -ENOKEY, "cannot %s through %s, which is read-only, and %s", word,
			    read_only->mountpoint, call->why);
	return 0;
}

/* A mount that is not told of a pause takes it for another client's. */
static void warn_if_it_wakes(const struct place *read_only)
{
	AUTO_JSON *status = NULL;

	read_status(&(struct call){ 0 }, read_only->mountpoint, &status);
	if (json_get_bool(status, "wake"))
		log_warning("%s is mounted with ro and wake, so its next call resumes sandbox %s: "
			    "unmount it, or mount it without one of the two",
			    read_only->mountpoint, read_only->id);
}

int places_order(struct call *call, const struct places *places, const char *id, const char *word)
{
	const struct place *read_only = NULL;
	int taken = 0;

	for (const struct place *place = places->all; place < places->all + places->count;
	     place++) {
		if (!streq(place->id, id))
			continue;

		int r = order_place(call, place, word);
		if (r < 0)
			return r;
		if (r == 0)
			read_only = place;
		if (r == 0 && streq(word, "pause"))
			warn_if_it_wakes(place);
		taken += r;
	}
	if (read_only && !taken)
		return check_key(call, read_only, word);
	return taken;
}

int places_read_info(struct call *call, const struct places *places, const char *id,
		     json_object **info)
{
	for (size_t i = 0; i < places->count; i++) {
		const struct place *place = &places->all[i];
		if (!streq(place->id, id))
			continue;

		AUTO_FREE char *path = xasprintf("%sinfo.json", place->prefix);
		AUTO_BUF text = { 0 };
		int r = read_in_mount(call, place->mountpoint, path, &text);
		if (r == -ENOENT) /* An older e2bfs serves it. */
			continue;
		if (r < 0)
			return r;
		*info = json_parse(text.data, text.length);
		return 1;
	}
	return 0;
}
