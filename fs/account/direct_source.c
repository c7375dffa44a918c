/* The sources http://... and https://...: an envd, with no control plane. */
#include <e2bfs/tree/source.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/text.h>
#include <e2bfs/tree/sandbox_directory.h>

struct direct_source {
	struct source source;
	struct sandbox_directory *directory;
	struct sandbox *sandbox; /* The directory's. */
};

static int hand_over(struct call *call, void *context, struct sandbox **sandbox,
		     struct interpreter_address *interpreter)
{
	*sandbox = ((struct direct_source *)context)->sandbox;
	return 0;
}

static void close_source(struct source *source)
{
	struct direct_source *direct = CONTAINER_OF(source, struct direct_source, source);

	sandbox_directory_free(direct->directory);
	free(direct);
}

int direct_source_new(struct call *call, struct mount *mount, const struct envd_config *address,
		      struct source **out)
{
	static const struct sandbox_hooks hooks = { .connect = hand_over };
	struct sandbox_config config = mount_sandbox_config(mount);
	struct sandbox *sandbox = NULL;

	config.envd.url = address->url;
	config.envd.token = address->token;
	config.envd.no_proxy = address->no_proxy;
	int r = sandbox_open(call, &config, &sandbox);
	if (r < 0)
		return r;

	struct direct_source *direct = NEW(struct direct_source);
	direct->sandbox = sandbox;
	direct->directory = sandbox_directory_new(mount, "", &hooks, direct);
	direct->source = (struct source){
		.root = sandbox_directory_root(direct->directory),
		.close = close_source,
	};
	*out = &direct->source;
	return sandbox_directory_connect(call, direct->directory);
}

struct link *direct_source_link(struct source *source)
{
	return CONTAINER_OF(source, struct direct_source, source)->sandbox->envd->link;
}

/* A token that was read from a file may have brought its line ending. */
static char *token_from_environment(void)
{
	static const char blanks[] = " \t\r\n";
	const char *token = getenv("E2BFS_TOKEN") ?: "";

	token += strspn(token, blanks);
	size_t length = strlen(token);
	while (length && strchr(blanks, token[length - 1]))
		length--;
	return length ? xstrndup(token, length) : NULL;
}

static bool may_hold_a_secret(const char *url)
{
	const char *server = strstr(url, "://");

	return strchr(url, '?') || (server && memchr(server, '@', strcspn(server + 3, "/") + 3));
}

int direct_source_open(struct call *call, struct mount *mount, const char *text,
		       struct source **out)
{
	AUTO_FREE char *token = token_from_environment();

	if (may_hold_a_secret(text))
		return fail(call, -EINVAL,
			    "everyone can see the URL, so it may have no password or query: put "
			    "the token in E2BFS_TOKEN");

	int r = direct_source_new(call, mount, &(struct envd_config){ .url = text, .token = token },
				  out);
	if (r == -EHOSTUNREACH)
		return fail(call, r, "%s: check the URL, and that the sandbox is running",
			    call->why);
	return r;
}
