#include <e2bfs/tree/root.h>

#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>
#include <e2bfs/files/files.h>
#include <e2bfs/item/synthetic.h>
#include <e2bfs/jobs/jobs.h>
#include <e2bfs/tree/batch.h>
#include <e2bfs/tree/roster.h>
#include <e2bfs/tree/status.h>

enum name {
	TEMPLATES,
	STATUS,
	CANCEL,
	SYNC,
	BATCH,
	RAW_BATCH,
	NAME_COUNT,
};

struct root {
	struct mount *mount;
	struct source *source;
	struct job_directory *templates;
	struct synthetic_file status, cancel, sync;
	struct fixed_name names[NAME_COUNT];
};

static int read_status(struct call *call, void *context, struct buf *text)
{
	const int style =
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
	struct root *root = context;
	AUTO_JSON *status = status_describe(root->mount, root->source);

	if (root->templates)
		job_directory_describe(root->templates, "templates",
				       json_get(status, "jobs", json_type_array));
	buf_printf(text, "%s\n", json_object_to_json_string_ext(status, style));
	return 0;
}

struct cancellation {
	const char *path; /* From the mount's root, with a leading slash. */
	bool in_sandbox;  /* Or it may be a path as the sandbox knows it. */
	int result;
};

/* The sandbox's own name for a path in the mount, which the caller owns; NULL if it has none. */
static char *path_in_sandbox(const struct roster_entry *entry, const char *path)
{
	AUTO_FREE char *files = xasprintf("/%sfiles", entry->place);
	AUTO_FREE char *home = xasprintf("/%shome", entry->place);

	if (path_is_within(path, files))
		return lexical_path(path + strlen(files));
	if (!path_is_within(path, home))
		return NULL;

	AUTO_FREE char *joined =
		xasprintf("%s%s", entry->sandbox->channel->user.home, path + strlen(home));
	return lexical_path(joined);
}

static void cancel_in_sandbox(void *context, struct roster_entry *entry)
{
	struct cancellation *cancellation = context;
	struct files *files = entry->sandbox->files;
	const char *path = cancellation->path;
	AUTO_FREE char *inside = path_in_sandbox(entry, path);

	if (inside && files_cancel(files, inside) == 0)
		cancellation->result = 0;
	if (cancellation->in_sandbox && !*entry->place && files_cancel(files, path) == 0)
		cancellation->result = 0;
}

static int cancel(struct call *call, void *context, const char *line)
{
	struct mount *mount = ((struct root *)context)->mount;
	AUTO_FREE char *path = lexical_path(line);
	bool local = line[0] == '/' && path_is_within(path, mount->mountpoint);
	struct cancellation cancellation = {
		.path = local ? path + strlen(mount->mountpoint) : path,
		.in_sandbox = line[0] == '/' && !local,
		.result = -ENOENT,
	};

	roster_each(mount->roster, cancel_in_sandbox, &cancellation);
	return cancellation.result;
}

struct barrier {
	struct call *call;
	struct buf failures;
	int result;
};

static void sync_sandbox(void *context, struct roster_entry *entry)
{
	struct barrier *barrier = context;
	AUTO_BUF failures = { 0 };

	if (barrier->result == -EINTR)
		return;
	barrier->call->why[0] = '\0';
	int r = files_sync(barrier->call, entry->sandbox->files, &failures);
	if (r < 0 && failures.length == 0) {
		const char *cause = call_cause(barrier->call, r);
		buf_add_printable(&failures, cause, strlen(cause));
	}

	char *rest = failures.data;
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			buf_printf(&barrier->failures, "%s%s%s\n", entry->place,
				   *entry->place ? ": " : "", line);
	if (r == -EINTR || barrier->result == 0)
		barrier->result = r;
}

static int read_sync(struct call *call, void *context, struct buf *text)
{
	struct barrier barrier = { .call = call };

	roster_each(((struct root *)context)->mount->roster, sync_sandbox, &barrier);
	*text = barrier.failures;
	return barrier.result == -EINTR ? -EINTR : 0;
}

static int sync_all(struct call *call, struct item item)
{
	struct barrier barrier = { .call = call };

	roster_each(((struct root *)item.object)->mount->roster, sync_sandbox, &barrier);
	buf_free(&barrier.failures);
	return barrier.result;
}

static int getattr(struct call *call, struct item item, struct attributes *out)
{
	*out = fixed_attributes(((struct root *)item.object)->mount, item, S_IFDIR | 0755);
	return 0;
}

static int lookup(struct call *call, struct item item, const char *name, struct entry *out)
{
	struct root *root = item.object;
	struct item source = root->source->root;

	int r = fixed_lookup(call, root->mount, root->names, NAME_COUNT, name, out);
	if (r == -ENOENT)
		return source.ops->lookup(call, source, name, out);
	return r;
}

static int list(struct call *call, struct item item, struct listing *out)
{
	struct root *root = item.object;
	struct item source = root->source->root;

	int r = source.ops->list(call, source, out);
	fixed_list(root->names, NAME_COUNT, out);
	return r;
}

static int statfs_source(struct call *call, struct item item, struct statvfs *out)
{
	struct item source = ((struct root *)item.object)->source->root;

	if (source.ops->statfs)
		return source.ops->statfs(call, source, out);
	return 0;
}

struct item root_item(struct root *root)
{
	static const struct item_ops ops = {
		.shared = true,
		.getattr = getattr,
		.statfs = statfs_source,
		.lookup = lookup,
		.list = list,
		.sync_directory = sync_all,
	};

	return (struct item){ .ops = &ops, .object = root };
}

static struct fixed_name name_file(const char *name, struct synthetic_file *file, bool unlisted)
{
	return (struct fixed_name){ name, S_IFREG, synthetic_file_item(file), unlisted };
}

struct root *root_new(struct mount *mount, struct source *source)
{
	struct root *root = NEW(struct root);

	*root = (struct root){
		.mount = mount,
		.source = source,
		.templates = mount->api ? templates_new(mount) : NULL,
		.status = { .mount = mount, .read = read_status, .context = root },
		.cancel = { .mount = mount, .write = cancel, .context = root },
		.sync = { .mount = mount, .read = read_sync, .context = root },
	};
	if (root->templates)
		root->names[TEMPLATES] = (struct fixed_name){ "templates", S_IFDIR,
							      job_directory_root(root->templates) };
	root->names[STATUS] = name_file("status.json", &root->status, false);
	root->names[CANCEL] = name_file("cancel", &root->cancel, false);
	/* Opening these does something, so grep -r must not find them. */
	root->names[SYNC] = name_file("sync", &root->sync, true);
	root->names[BATCH] =
		(struct fixed_name){ "batch", S_IFREG, batches_file(mount->batches, false), true };
	root->names[RAW_BATCH] = (struct fixed_name){ "batch.raw_links", S_IFREG,
						      batches_file(mount->batches, true), true };
	return root;
}

void root_free(struct root *root)
{
	if (root)
		job_directory_free(root->templates);
	free(root);
}
