/* e2bctl watch: the lines of the mount's `watch`, with paths as they are here. */
#include <fcntl.h>
#include <stdio.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>

#include "dialogue.h"
#include "e2bctl.h"
#include "ways.h"

#define READ_SIZE 65536
#define FLEET "/sandboxes/"
#define FILES "/files"

const char watch_options[] = "  --json  print an object for each change\n";

struct watcher {
	const char *path; /* As it was typed. */
	bool as_json;
	struct buf shown, inside; /* That path and the sandbox's, printable, with no final slash. */
};

static void watcher_free(struct watcher *watcher)
{
	buf_free(&watcher->shown);
	buf_free(&watcher->inside);
}

static void add_stem(struct buf *stem, const char *path)
{
	size_t length = strlen(path);

	while (length && path[length - 1] == '/')
		length--;
	buf_add_printable(stem, path, length);
}

static int explain(struct call *call, const char *path, int error)
{
	if (error == ENOSPC)
		return fail(call, -error,
			    "%s has too many directories to watch: choose a smaller tree, or raise "
			    "fs.inotify.max_user_watches in the sandbox",
			    path);
	if (error == EMFILE)
		return fail(call, -error,
			    "cannot watch %s: end another watch, or raise "
			    "fs.inotify.max_user_instances in the sandbox",
			    path);
	if (error == EOPNOTSUPP)
		return fail(call, -error, "cannot watch %s: its filesystem reports no changes",
			    path);
	if (error == ENODEV)
		return fail(call, -error, "cannot watch %s: the sandbox is gone", path);
	return fail(call, -error, "cannot watch %s: %s", path, strerror(error));
}

/* The length of the start of a true path that names a sandbox's directory, or 0. */
static size_t sandbox_length(const char *path, const char *mountpoint)
{
	const char *end = path + strlen(mountpoint);

	if (starts_with(end, FLEET))
		end = strchrnul(end + strlen(FLEET), '/');
	return path_is_within(end, FILES) ? end - path : 0;
}

static int open_watch(struct call *call, struct watcher *watcher)
{
	AUTO(mount_table_free) struct mount_table mounts = { 0 };
	AUTO_FREE char *path = realpath(watcher->path, NULL);

	if (!path)
		return explain(call, watcher->path, errno);
	mount_table_read(&mounts);

	const char *mountpoint = mount_on_way_to(&mounts, path);
	size_t length = mountpoint ? sandbox_length(path, mountpoint) : 0;
	if (!length)
		return fail(
			call, -EINVAL,
			"%s is not among a sandbox's files: give a path such as MOUNTPOINT/home",
			watcher->path);

	const char *inside = path + length + strlen(FILES);
	AUTO_FREE char *sandbox = xstrndup(path, length);
	AUTO_FREE char *line = xasprintf("%s\n", *inside ? inside : "/");
	add_stem(&watcher->shown, watcher->path);
	add_stem(&watcher->inside, inside);

	int fd = open_in_mount(call, sandbox, "watch", O_RDWR);
	if (fd < 0)
		return fd;

	int r = write_all(fd, line, strlen(line));
	if (r == 0)
		return fd;
	close(fd);
	return explain(call, watcher->path, -r);
}

static void localize(const struct watcher *watcher, json_object *event, const char *key)
{
	const char *path = json_get_string(event, key, NULL);

	if (!path || !starts_with(path, buf_text(&watcher->inside)))
		return;

	AUTO_FREE char *local =
		xasprintf("%s%s", buf_text(&watcher->shown), path + watcher->inside.length);
	json_set_string(event, key, local);
}

static void add_event(const struct watcher *watcher, json_object *event, struct buf *output)
{
	const char *slash = json_get_bool(event, "directory") ? "/" : "";

	localize(watcher, event, "path");
	localize(watcher, event, "from");
	if (watcher->as_json) {
		buf_printf(output, "%s\n", json_text(event));
		return;
	}

	const char *from = json_get_string(event, "from", NULL);
	buf_printf(output, "%-6s  ", json_get_string(event, "event", ""));
	if (from)
		buf_printf(output, "%s%s -> ", from, slash);
	buf_printf(output, "%s%s\n", json_get_string(event, "path", ""), slash);
}

static int print_whole_lines(struct call *call, const struct watcher *watcher, struct buf *input)
{
	AUTO_BUF output = { 0 };
	const char *line = buf_text(input);

	for (const char *end; (end = strchr(line, '\n')); line = end + 1) {
		AUTO_JSON *event = json_parse(line, end - line);
		add_event(watcher, event, &output);
	}
	buf_consume(input, line - input->data);
	return print_output(call, buf_text(&output));
}

static int follow(struct call *call, const struct watcher *watcher, int fd)
{
	AUTO_BUF input = { 0 };
	int r = 0;

	while (r == 0) {
		ssize_t length = read(fd, buf_reserve(&input, READ_SIZE), READ_SIZE);
		if (length == 0 || (length < 0 && (errno == ENOTCONN || errno == ECONNABORTED)))
			break;
		if (length < 0)
			return explain(call, watcher->path, errno);
		buf_truncate(&input, input.length + length);
		r = print_whole_lines(call, watcher, &input);
	}
	return r;
}

int command_watch(struct call *call, const char *mountpoint, int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, { 0 } };
	AUTO(watcher_free) struct watcher watcher = { 0 };

	for (int option; (option = next_option(argc, argv, "", options)) != -1;) {
		if (option != 'j')
			return EXIT_USAGE;
		watcher.as_json = true;
	}
	if (argc - optind != 1)
		return usage_error();
	watcher.path = argv[optind];

	AUTO_CLOSE int fd = open_watch(call, &watcher);
	if (fd < 0)
		return fd;
	return follow(call, &watcher, fd);
}
