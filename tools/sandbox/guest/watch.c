#include "watch.h"

#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/text.h>

#include "filesystem.h"
#include "paths.h"

static const struct {
	uint32_t mask;
	const char *type;
} event_types[] = {
	{ IN_CREATE | IN_MOVED_TO, "EVENT_TYPE_CREATE" },
	{ IN_MODIFY, "EVENT_TYPE_WRITE" },
	{ IN_ATTRIB, "EVENT_TYPE_CHMOD" },
	{ IN_MOVED_FROM | IN_MOVE_SELF, "EVENT_TYPE_RENAME" },
	{ IN_DELETE | IN_DELETE_SELF, "EVENT_TYPE_REMOVE" },
};

#define CHANGES (IN_CREATE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_DELETE)

struct watcher {
	struct list link;
	char id[20];
	int inotify;
	char *root;
	json_object *directories; /* Their paths, by watch descriptor in decimal. */
	bool recursive, with_entries, announced;
};

/* Those that are polled. Their events wait in the kernel's queue. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list watchers = { &watchers, &watchers };

static void watcher_free(void *state)
{
	struct watcher *watcher = state;

	closep(&watcher->inotify);
	free(watcher->root);
	json_object_put(watcher->directories);
	free(watcher);
}
DEFINE_CLEANUP(struct watcher, watcher_free)

static int watch_directory(struct watcher *watcher, const char *path, uint32_t mask)
{
	int descriptor = inotify_add_watch(watcher->inotify, path, mask);
	if (descriptor < 0)
		return -1;

	AUTO_FREE char *key = xasprintf("%d", descriptor);
	json_set_string(watcher->directories, key, path);
	return 0;
}

static void watch_tree(struct watcher *watcher, char *path)
{
	FTS *walk = must_have(fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL));

	for (const FTSENT *entry; (entry = fts_read(walk));)
		if (entry->fts_info == FTS_D)
			watch_directory(watcher, entry->fts_path, CHANGES | IN_MASK_ADD);
	fts_close(walk);
}

static int watcher_new(struct request *request, json_object *in, struct watcher **out)
{
	AUTO_FREE char *path = NULL;
	struct stat st;

	int r = path_resolve(request, json_get_string(in, "path", ""), &path);
	if (r < 0)
		return r;
	if (stat(path, &st) < 0)
		return refuse_errno(request, -ENOENT, "path %s not found: stat %s", path, path);
	if (!S_ISDIR(st.st_mode))
		return refuse(request, -EINVAL, "path %s not a directory", path);

	AUTO(watcher_freep) struct watcher *watcher = NEW(struct watcher);
	watcher->root = path_join(path, "");
	watcher->directories = must_have(json_object_new_object());
	watcher->recursive = json_get_bool(in, "recursive");
	watcher->with_entries = !request->old_envd && json_get_bool(in, "includeEntry");
	watcher->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (watcher->inotify < 0 ||
	    watch_directory(watcher, watcher->root, CHANGES | IN_MOVE_SELF | IN_DELETE_SELF) < 0)
		return refuse_errno(request, -EIO, "error adding path %s to watcher", path);
	if (watcher->recursive)
		watch_tree(watcher, watcher->root);
	*out = TAKE(watcher);
	return 0;
}

static void translate(struct request *request, struct watcher *watcher,
		      const struct inotify_event *event, json_object *events)
{
	AUTO_FREE char *key = xasprintf("%d", event->wd);
	const char *directory = json_get_string(watcher->directories, key, watcher->root);
	AUTO_FREE char *path = path_join(directory, event->len ? event->name : "");
	const char *name = path + strlen(watcher->root);

	if (event->mask & IN_IGNORED)
		json_object_object_del(watcher->directories, key);
	if (watcher->recursive && (event->mask & IN_ISDIR) &&
	    (event->mask & (IN_CREATE | IN_MOVED_TO)))
		watch_tree(watcher, path);

	for (size_t i = 0; i < COUNT_OF(event_types); i++) {
		if (!(event->mask & event_types[i].mask))
			continue;

		json_object *described = json_append_object(events);
		json_set_printable(described, "name", name[0] ? name + (name[0] == '/') : ".");
		json_set_string(described, "type", event_types[i].type);
		if (watcher->with_entries &&
		    filesystem_describe(request, path, json_set_object(described, "entry")) < 0)
			json_object_object_del(described, "entry");
	}
}

/* Appends one read's worth of events. Returns whether there were any, or a refusal. */
static int read_events(struct request *request, struct watcher *watcher, json_object *events)
{
	_Alignas(struct inotify_event) char bytes[65536];
	ssize_t length = read(watcher->inotify, bytes, sizeof(bytes));

	for (ssize_t at = 0; at < length;) {
		const struct inotify_event *event = (const void *)(bytes + at);

		if (event->mask & IN_Q_OVERFLOW)
			return refuse(request, -EIO,
				      "watcher error: fsnotify: queue or buffer overflow");
		translate(request, watcher, event, events);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	return length > 0;
}

static int open_watch(struct rpc *rpc, json_object *in)
{
	struct watcher *watcher;

	int r = watcher_new(rpc->request, in, &watcher);
	if (r < 0)
		return r;
	rpc->state = watcher;
	rpc->free_state = watcher_free;
	return 0;
}

static int next_changes(struct rpc *rpc, struct buf *out)
{
	struct watcher *watcher = rpc->state;

	if (!watcher->announced) {
		watcher->announced = true;
		rpc_add_message(rpc, out, "{\"start\":{}}");
		return STREAM_MORE;
	}

	int r = rpc_wait(rpc, watcher->inotify);
	if (r < 0)
		return r;
	if (r == RPC_KEEPALIVE_DUE)
		rpc_add_message(rpc, out, "{\"keepalive\":{}}");

	AUTO_JSON *events = must_have(json_object_new_array());
	r = read_events(rpc->request, watcher, events);
	for (size_t i = 0; i < json_object_array_length(events); i++) {
		size_t start = rpc_begin_message(out);

		buf_printf(out, "{\"filesystem\":%s}",
			   json_text(json_object_array_get_idx(events, i)));
		rpc_end_message(rpc, out, start);
	}
	return r < 0 ? r : STREAM_MORE;
}

static int create_watcher(struct request *request, json_object *in, json_object *out)
{
	struct watcher *watcher;

	int r = watcher_new(request, in, &watcher);
	if (r < 0)
		return r;
	snprintf(watcher->id, sizeof(watcher->id), "w%016" PRIx64, random_u64());
	json_set_string(out, "watcherId", watcher->id);

	LOCKED(&lock);
	list_append(&watchers, &watcher->link);
	return 0;
}

/* The lock is held. Explains itself if there is none. */
static struct watcher *find_watcher(struct request *request, json_object *in)
{
	const char *id = json_get_string(in, "watcherId", "");

	LIST_EACH(watcher, &watchers, struct watcher, link)
		if (streq(watcher->id, id))
			return watcher;
	http_explain(request, 0, "watcher with id %s not found", id);
	return NULL;
}

static int get_watcher_events(struct request *request, json_object *in, json_object *out)
{
	LOCKED(&lock);
	struct watcher *watcher = find_watcher(request, in);
	if (!watcher)
		return -ENOENT;

	json_object *events = json_set_array(out, "events");
	int r;
	while ((r = read_events(request, watcher, events)) > 0)
		;
	if (json_object_array_length(events) == 0)
		json_object_object_del(out, "events");
	return r;
}

static int remove_watcher(struct request *request, json_object *in, json_object *out)
{
	LOCKED(&lock);
	struct watcher *watcher = find_watcher(request, in);
	if (!watcher)
		return -ENOENT;

	list_remove(&watcher->link);
	watcher_free(watcher);
	return 0;
}

const struct rpc_method watch_methods[] = {
	{ "/filesystem.Filesystem/WatchDir", .open = open_watch, .next = next_changes },
	{ "/filesystem.Filesystem/CreateWatcher", .unary = create_watcher },
	{ "/filesystem.Filesystem/GetWatcherEvents", .unary = get_watcher_events },
	{ "/filesystem.Filesystem/RemoveWatcher", .unary = remove_watcher },
	{ 0 },
};
