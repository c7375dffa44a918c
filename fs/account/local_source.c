/* The sources local and local:DIR: an e2bfs-sandbox that lives as long as the mount. */
#include <e2bfs/tree/source.h>

#include <sys/stat.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/localfs.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>
#include <e2bfs/e2b/local_server.h>

struct local_source {
	struct source source;
	struct source *direct;
	struct local_server server;
};

static void close_source(struct source *source)
{
	struct local_source *local = CONTAINER_OF(source, struct local_source, source);

	if (local->direct)
		local->direct->close(local->direct);
	local_server_stop(&local->server);
	free(local);
}

/* It will not come back, and its port is anyone's now, so the token must not go there. */
static int guard(struct call *call, void *context)
{
	struct local_source *local = context;

	if (local_server_has_ended(&local->server))
		link_block(direct_source_link(local->direct), -ENODEV,
			   "the local sandbox has ended: unmount, and mount it again");
	return 0;
}

static int find_home(struct call *call, const char *text, char **home)
{
	const char *colon = strchr(text, ':');
	AUTO_FREE char *given = NULL;
	struct stat status;

	if (!colon) {
		int r = state_directory(call, "local", &given);
		if (r < 0)
			return r;
	} else if (starts_with(colon, ":~/") && getenv("HOME")) {
		/* A shell leaves a tilde alone in the middle of a word. */
		given = xasprintf("%s%s", getenv("HOME"), colon + strlen(":~"));
	} else {
		given = xstrdup(colon + 1);
	}

	*home = realpath(given, NULL);
	if (!*home || stat(*home, &status) < 0)
		return fail(
			call, -errno,
			"cannot use \"%s\" as the sandbox's home (%m): make that directory first",
			given);
	if (!S_ISDIR(status.st_mode))
		return fail(call, -ENOTDIR, "the sandbox's home, %s, is a file: give a directory",
			    given);
	return 0;
}

int local_source_open(struct call *call, struct mount *mount, const char *text, struct source **out)
{
	AUTO_FREE char *home = NULL;
	int r = find_home(call, text, &home);
	if (r < 0)
		return r;
	if (path_is_within(mount->mountpoint, home) || path_is_within(home, mount->mountpoint))
		return fail(
			call, -EINVAL,
			"the mount point and the sandbox's home, %s, would hold each other: give "
			"two separate directories",
			home);

	struct local_source *local = NEW(struct local_source);
	r = local_server_start(call, home, mount->options.network, &local->server);
	if (r == 0) {
		struct envd_config address = {
			.url = local->server.url,
			.token = local->server.token,
			.no_proxy = true,
		};
		r = direct_source_new(call, mount, &address, &local->direct);
	}
	if (r < 0) {
		close_source(&local->source);
		return r;
	}

	link_set_guard(direct_source_link(local->direct), guard, local);
	local->source = (struct source){ .root = local->direct->root, .close = close_source };
	*out = &local->source;
	return 0;
}
