#include <e2bfs/tree/sandbox_directory.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/files/files.h>
#include <e2bfs/item/synthetic.h>
#include <e2bfs/ports/ports.h>
#include <e2bfs/tree/files_tree.h>
#include <e2bfs/tree/roster.h>

#include "watch_file.h"

enum name {
	FILES,
	COMMANDS,
	CODE,
	PORTS,
	WATCH,
	/* These need no connection. */
	HOME,
	STATE,
	INFO,
	NAME_COUNT,
};

struct sandbox_directory {
	struct mount *mount;
	char *place;
	const struct sandbox_hooks *hooks;
	void *context;
	struct synthetic_file state, info;

	pthread_mutex_t lock;
	pthread_cond_t attempt_ended;
	bool connecting;

	/* The rest is read-only once this is true. */
	atomic_bool connected;
	struct roster_entry entry;
	struct files_tree *files;
	struct job_directory *commands, *cells;
	struct ports *ports;
	struct watch_file *watch;
};

static void describe_jobs(struct sandbox_directory *directory, struct job_directory *of,
			  const char *name, json_object *jobs)
{
	AUTO_FREE char *prefix = xasprintf("%s%s", directory->place, name);

	job_directory_describe(of, prefix, jobs);
}

static void describe(struct roster_entry *entry, json_object *sandbox, json_object *jobs)
{
	struct sandbox_directory *directory = CONTAINER_OF(entry, struct sandbox_directory, entry);

	if (directory->hooks->describe)
		directory->hooks->describe(directory->context, sandbox);
	describe_jobs(directory, directory->commands, "commands", jobs);
	describe_jobs(directory, directory->cells, "code", jobs);
}

static int attempt_connection(struct call *call, struct sandbox_directory *directory)
{
	struct mount *mount = directory->mount;
	struct interpreter_address interpreter = { 0 };
	struct sandbox *sandbox = NULL;

	int r = directory->hooks->connect(call, directory->context, &sandbox, &interpreter);
	if (r < 0)
		return r;

	AUTO_FREE char *files_place = xasprintf("%sfiles", directory->place);
	interpreter.url = mount->options.code_url ?: interpreter.url ?: sandbox->envd->url;
	directory->files = files_tree_new(mount, sandbox, files_place);
	directory->commands = commands_new(mount, sandbox);
	directory->cells = cells_new(mount, sandbox, &interpreter);
	directory->ports = ports_new(mount, sandbox);
	directory->watch = watch_file_new(mount, sandbox);
	directory->entry = (struct roster_entry){
		.sandbox = sandbox,
		.place = directory->place,
		.describe = describe,
	};
	roster_add(mount->roster, &directory->entry);
	directory->connected = true;
	return 0;
}

int sandbox_directory_connect(struct call *call, struct sandbox_directory *directory)
{
	int r = 0;

	LOCKED(&directory->lock);
	while (directory->connecting && r == 0)
		r = call_wait(call, &directory->attempt_ended, &directory->lock);
	if (r < 0 || directory->connected)
		return r;

	directory->connecting = true;
	pthread_mutex_unlock(&directory->lock);
	r = attempt_connection(call, directory);
	pthread_mutex_lock(&directory->lock);
	directory->connecting = false;
	pthread_cond_broadcast(&directory->attempt_ended);
	return r;
}

struct sandbox *sandbox_directory_sandbox(struct sandbox_directory *directory)
{
	return directory->connected ? directory->entry.sandbox : NULL;
}

bool sandbox_directory_in_use(struct sandbox_directory *directory)
{
	if (!directory->connected)
		return false;

	struct files_stats stats = files_stats(directory->entry.sandbox->files);
	return stats.holders || stats.pending_changes || stats.transfers ||
	       stats.unreported_failures || job_directory_in_use(directory->commands) ||
	       job_directory_in_use(directory->cells) || ports_in_use(directory->ports) ||
	       watch_file_in_use(directory->watch);
}

static void hold(struct item item)
{
	struct sandbox_directory *directory = item.object;

	if (directory->hooks->hold)
		directory->hooks->hold(directory->context);
}

static void drop(struct item item)
{
	struct sandbox_directory *directory = item.object;

	if (directory->hooks->drop)
		directory->hooks->drop(directory->context);
}

static void add_home_target(struct sandbox_directory *directory, struct buf *target)
{
	buf_printf(target, "files%s", directory->entry.sandbox->channel->user.home);
}

static int getattr_home(struct call *call, struct item item, struct attributes *out)
{
	struct sandbox_directory *directory = item.object;
	AUTO_BUF target = { 0 };

	if (directory->connected)
		add_home_target(directory, &target);
	*out = mount_attributes(directory->mount, item, S_IFLNK | ACCESSPERMS,
				(off_t)target.length);
	out->valid_for = target.length ? INFINITY : 0;
	return 0;
}

static int readlink_home(struct call *call, struct item item, struct buf *target)
{
	int r = sandbox_directory_connect(call, item.object);

	if (r == 0)
		add_home_target(item.object, target);
	return r;
}

static const struct item_ops home_ops = {
	.hold = hold,
	.drop = drop,
	.shared = true,
	.getattr = getattr_home,
	.readlink = readlink_home,
};

static int read_state(struct call *call, void *context, struct buf *text)
{
	struct sandbox_directory *directory = context;

	if (directory->hooks->read_state)
		return directory->hooks->read_state(call, directory->context, text);

	int r = sandbox_directory_connect(call, directory);
	if (r < 0)
		return r;
	enum link_state link = link_stats(directory->entry.sandbox->envd->link).state;
	buf_puts(text, link == LINK_UP || link == LINK_RETRYING ? "running\n" : "gone\n");
	return 0;
}

static int write_state(struct call *call, void *context, const char *line)
{
	struct sandbox_directory *directory = context;

	if (!directory->hooks->write_state)
		return fail(call, -EOPNOTSUPP,
			    "only a sandbox of an account can be paused, resumed or killed: mount "
			    "it by its ID");
	return directory->hooks->write_state(call, directory->context, line);
}

/* Before the connection, the directory itself stands in for the names that need one. */
static void get_names(struct sandbox_directory *directory, struct fixed_name *names)
{
	struct item self = sandbox_directory_root(directory);
	struct item home = { .ops = &home_ops, .object = directory };

	names[FILES] = (struct fixed_name){ "files", S_IFDIR, self };
	names[COMMANDS] = (struct fixed_name){ "commands", S_IFDIR, self };
	names[CODE] = (struct fixed_name){ "code", S_IFDIR, self };
	names[PORTS] = (struct fixed_name){ "ports", S_IFDIR, self };
	names[WATCH] = (struct fixed_name){ "watch", S_IFREG, self, .unlisted = true };
	names[HOME] = (struct fixed_name){ "home", S_IFLNK, home };
	names[STATE] =
		(struct fixed_name){ "state", S_IFREG, synthetic_file_item(&directory->state) };
	names[INFO] = (struct fixed_name){ "info.json", S_IFREG };
	if (directory->info.read)
		names[INFO].item = synthetic_file_item(&directory->info);
	if (directory->connected) {
		names[FILES].item = files_tree_root(directory->files);
		names[COMMANDS].item = job_directory_root(directory->commands);
		names[CODE].item = job_directory_root(directory->cells);
		names[PORTS].item = ports_root(directory->ports);
		names[WATCH].item = watch_file_item(directory->watch);
	}
}

static int lookup(struct call *call, struct item item, const char *name, struct entry *out)
{
	struct sandbox_directory *directory = item.object;
	struct fixed_name names[NAME_COUNT];

	get_names(directory, names);
	for (enum name which = FILES; which < HOME; which++) {
		int r = 0;
		if (streq(name, names[which].name))
			r = sandbox_directory_connect(call, directory);
		if (r < 0)
			return r;
	}
	get_names(directory, names);
	return fixed_lookup(call, directory->mount, names, NAME_COUNT, name, out);
}

static int list(struct call *call, struct item item, struct listing *out)
{
	struct fixed_name names[NAME_COUNT];

	get_names(item.object, names);
	fixed_list(names, NAME_COUNT, out);
	return 0;
}

static int getattr(struct call *call, struct item item, struct attributes *out)
{
	struct sandbox_directory *directory = item.object;

	*out = fixed_attributes(directory->mount, item, S_IFDIR | 0755);
	return 0;
}

/* A plain df comes here, and should not fail for a sandbox that is paused or gone. */
static int statfs_home(struct call *call, struct item item, struct statvfs *out)
{
	struct sandbox_directory *directory = item.object;
	int r = 0;
	if (directory->connected)
		r = files_tree_statfs_home(call, directory->files, out);

	return r == -EHOSTDOWN || r == -ENODEV ? 0 : r;
}

static int sync_files(struct call *call, struct item item)
{
	struct sandbox *sandbox = sandbox_directory_sandbox(item.object);

	if (sandbox)
		return files_sync(call, sandbox->files, NULL);
	return 0;
}

struct item sandbox_directory_root(struct sandbox_directory *directory)
{
	static const struct item_ops ops = {
		.hold = hold,
		.drop = drop,
		.shared = true,
		.getattr = getattr,
		.statfs = statfs_home,
		.lookup = lookup,
		.list = list,
		.sync_directory = sync_files,
	};

	return (struct item){ .ops = &ops, .object = directory };
}

struct sandbox_directory *sandbox_directory_new(struct mount *mount, const char *place,
						const struct sandbox_hooks *hooks, void *context)
{
	struct sandbox_directory *directory = NEW(struct sandbox_directory);

	directory->mount = mount;
	directory->place = xstrdup(place);
	directory->hooks = hooks;
	directory->context = context;
	directory->state = (struct synthetic_file){
		.mount = mount,
		.owner = sandbox_directory_root(directory),
		.read = read_state,
		.write = write_state,
		.context = directory,
	};
	directory->info = (struct synthetic_file){
		.mount = mount,
		.owner = sandbox_directory_root(directory),
		.read = hooks->read_info,
		.context = context,
	};
	pthread_mutex_init(&directory->lock, NULL);
	pthread_cond_init(&directory->attempt_ended, NULL);
	return directory;
}

void sandbox_directory_free(struct sandbox_directory *directory)
{
	if (!directory)
		return;

	if (directory->connected) {
		roster_remove(directory->mount->roster, &directory->entry);
		watch_file_free(directory->watch);
		ports_free(directory->ports);
		job_directory_free(directory->cells);
		job_directory_free(directory->commands);
		files_tree_free(directory->files);
		if (directory->hooks->closing)
			directory->hooks->closing(directory->context);
		sandbox_close(directory->entry.sandbox);
	}
	free(directory->place);
	free(directory);
}

struct sandbox_config mount_sandbox_config(const struct mount *mount)
{
	return (struct sandbox_config){
		.envd = { .user = mount->options.user, .outage = mount->options.outage },
		.budget = mount->budget,
		.files = { .cache_timeout = mount->options.cache_timeout,
			   .exclusive = mount->options.exclusive,
			   .deltas = mount->options.deltas },
		.compresses = mount->options.compresses,
	};
}
