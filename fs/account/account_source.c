/* The sources account and account:KEY=VALUE, and their sandboxes/. Only the API is asked here, so
 * browsing reaches no sandbox. */
#include <e2bfs/tree/source.h>

#include <malloc.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/item/synthetic.h>

#include "fleet.h"

#define SMALLEST_MAPPING (128 * 1024)

struct account {
	struct source source;
	struct mount *mount;
	struct fleet *fleet;
	json_object *metadata; /* What a sandbox must have, or NULL. Read-only. */
	struct fixed_name sandboxes;

	pthread_mutex_t lock;
	pthread_cond_t done;
	bool listing;
	double listed; /* When the last whole list ended. */
};

struct survey {
	struct fleet *fleet;
	double began;
};

static void admit_listed(void *context, const struct sandbox_info *info)
{
	struct survey *survey = context;

	fleet_drop(fleet_admit(survey->fleet, info, survey->began));
}

static int survey_fleet(struct call *call, struct account *account)
{
	struct survey survey = { account->fleet, monotonic_now() };

	int r = control_list(call, account->mount->api, account->metadata, admit_listed, &survey);
	if (r == 0)
		fleet_note_absent(account->fleet, survey.began);
	return r;
}

/* Those who ask at once share one survey. */
static int refresh(struct call *call, struct account *account)
{
	double since = monotonic_now() - account->mount->options.cache_timeout;
	int r = 0;

	LOCKED(&account->lock);
	while (r == 0 && account->listing)
		r = call_wait(call, &account->done, &account->lock);
	if (r < 0 || (account->listed && account->listed >= since))
		return r;

	account->listing = true;
	{
		UNLOCKED(&account->lock);
		r = survey_fleet(call, account);
	}
	account->listing = false;
	account->listed = r == 0 ? monotonic_now() : 0;
	pthread_cond_broadcast(&account->done);
	return r;
}

static int list_sandboxes(struct call *call, struct item directory, struct listing *out)
{
	struct account *account = directory.object;

	int r = refresh(call, account);
	if (r == 0)
		fleet_list(account->fleet, out);
	return r;
}

/* Gives up the reference to the member. */
static int enter(struct member *member, struct entry *out)
{
	int r = item_enter(&(struct call){ 0 }, sandbox_directory_root(member->directory), out);

	out->attributes.valid_for = member->mount->options.cache_timeout;
	fleet_drop(member);
	return r;
}

static int peek_sandbox(struct item directory, const char *name, struct entry *out)
{
	struct member *member = fleet_find(((struct account *)directory.object)->fleet, name);

	if (!member)
		return -ENOENT;
	return enter(member, out);
}

static int lookup_sandbox(struct call *call, struct item directory, const char *name,
			  struct entry *out)
{
	struct account *account = directory.object;
	AUTO_SANDBOX_INFO info = { 0 };
	double asked = monotonic_now();

	if (!is_sandbox_id(name))
		return -ENOENT;
	if (peek_sandbox(directory, name, out) == 0)
		return 0;

	int r = control_glance(call, account->mount->api, name, &info);
	if (r < 0)
		return r;
	if (info.state == SANDBOX_GONE || !sandbox_info_has_metadata(&info, account->metadata))
		return -ENOENT;
	return enter(fleet_admit(account->fleet, &info, asked), out);
}

static int getattr_directory(struct call *call, struct item item, struct attributes *out)
{
	*out = fixed_attributes(((struct account *)item.object)->mount, item, S_IFDIR | 0500);
	return 0;
}

static int lookup_root(struct call *call, struct item root, const char *name, struct entry *out)
{
	struct account *account = root.object;

	return fixed_lookup(call, account->mount, &account->sandboxes, 1, name, out);
}

static int list_root(struct call *call, struct item root, struct listing *out)
{
	fixed_list(&((struct account *)root.object)->sandboxes, 1, out);
	return 0;
}

static const struct item_ops root_ops = {
	.getattr = getattr_directory,
	.lookup = lookup_root,
	.list = list_root,
};

static const struct item_ops sandboxes_ops = {
	.getattr = getattr_directory,
	.lookup = lookup_sandbox,
	.peek = peek_sandbox,
	.list = list_sandboxes,
};

static void describe(struct source *source, json_object *status)
{
	struct account *account = CONTAINER_OF(source, struct account, source);

	json_set_int(status, "known_sandboxes", (int64_t)fleet_size(account->fleet));
	json_set_bool(status, "wake", account->mount->options.wake);
}

static void close_source(struct source *source)
{
	struct account *account = CONTAINER_OF(source, struct account, source);

	fleet_free(account->fleet);
	json_object_put(account->metadata);
	free(account);
}

static int parse_filter(struct call *call, const char *text, json_object **out)
{
	AUTO_JSON *metadata = must_have(json_object_new_object());
	AUTO_FREE char *copy = xstrdup(text);

	for (char *rest = copy, *pair; (pair = strsep(&rest, ","));)
		if (!metadata_add_pair(metadata, pair))
			return fail(call, -EINVAL,
				    "account: takes metadata, as in account:app=demo,stage=test");
	*out = TAKE(metadata);
	return 0;
}

int account_source_open(struct call *call, struct mount *mount, const char *text,
			struct source **out)
{
	const char *colon = strchr(text, ':');
	json_object *metadata = NULL;

	int r = mount_need_api(call, mount);
	if (r == 0 && colon)
		r = parse_filter(call, colon + 1, &metadata);
	if (r < 0)
		return r;

	/* A fleet has hundreds of threads and connections, whose large buffers stay mostly unused.
	 * Those cost nothing as fresh mappings, but their full size as recycled heap. */
	mallopt(M_MMAP_THRESHOLD, SMALLEST_MAPPING);

	struct account *account = NEW(struct account);
	*account = (struct account){
		.source = { { &root_ops, account }, .describe = describe, .close = close_source },
		.mount = mount,
		.metadata = metadata,
		.sandboxes = { "sandboxes", S_IFDIR, { &sandboxes_ops, account } },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.done = PTHREAD_COND_INITIALIZER,
	};
	account->fleet = fleet_new(mount, account->sandboxes.item);

	/* This shows that the key and the server are good. */
	r = survey_fleet(call, account);
	if (r < 0) {
		close_source(&account->source);
		return r;
	}
	*out = &account->source;
	return 0;
}
