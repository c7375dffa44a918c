/* The sources SANDBOX_ID, new and new:TEMPLATE: one sandbox of the account. */
#include <e2bfs/tree/source.h>

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/tree/fleet.h>

#define DEFAULT_TEMPLATE "base"
/* Seconds. The API has answered by then, and a sandbox may be slow to start or resume. */
#define WAKING_PATIENCE 30.0
#define SHORTFALL_TO_MENTION 120.0

struct hosted_source {
	struct source source;
	struct fleet *fleet;
};

static void close_source(struct source *source)
{
	struct hosted_source *hosted = CONTAINER_OF(source, struct hosted_source, source);

	fleet_free(hosted->fleet);
	free(hosted);
}

/* A create or a resume asks for an hour at most. Whoever wants more may unmount at once, or close
 * the laptop, so the rest cannot be left to the keeper, nor a shortfall to the log. */
static int grant_long_timeout(struct call *call, struct mount *mount, struct member *member)
{
	AUTO_SANDBOX_INFO info = { 0 };
	unsigned wanted = mount->options.timeout;

	if (wanted <= LONGEST_SURE_EXTENSION)
		return 0;
	int r = control_extend(call, mount->api, member->id, wanted);
	double asked = monotonic_now();
	if (r == 0)
		r = control_get(call, mount->api, member->id, &info);
	if (r < 0)
		return r;

	member_learn(member, &info, asked);
	double left = info.end - api_now(mount->api);
	if (info.end && left < wanted - SHORTFALL_TO_MENTION)
		fprintf(stderr,
			"e2bfs: warning: the plan does not allow -o timeout=%u, so the sandbox has "
			"%.0f minutes\n",
			wanted, left / 60);
	return 0;
}

static int attach(struct call *call, struct mount *mount, const struct sandbox_info *info,
		  bool created, struct source **out)
{
	/* Before the resume, which is billed. */
	int r = sandbox_info_check_version(call, info);
	if (r < 0)
		return r;

	struct hosted_source *hosted = NEW(struct hosted_source);
	hosted->fleet = fleet_new(mount, (struct item){ 0 });
	struct member *member = fleet_admit(hosted->fleet, info, monotonic_now());
	hosted->source = (struct source){
		.root = sandbox_directory_root(member->directory),
		.name = member->id,
		.close = close_source,
	};

	call->patience = MIN(WAKING_PATIENCE, mount->options.outage);
	r = info->state == SANDBOX_PAUSED ? member_resume(call, member) : 0;
	if (r == 0 && (created || info->state == SANDBOX_PAUSED))
		r = grant_long_timeout(call, mount, member);
	if (r == 0)
		r = sandbox_directory_connect(call, member->directory);
	if (r < 0) {
		close_source(&hosted->source);
		return r;
	}
	*out = &hosted->source;
	return 0;
}

int sandbox_source_open(struct call *call, struct mount *mount, const char *text,
			struct source **out)
{
	AUTO_SANDBOX_INFO info = { 0 };
	AUTO_FREE char *id = xstrdup(text);

	for (char *letter = id; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	/* The text is not repeated: it may be a key, pasted in the wrong place. */
	if (!is_sandbox_id(id))
		return fail(
			call, -EINVAL,
			"SOURCE is not a sandbox's ID, new, account, local or a URL: see --help");

	int r = mount_need_api(call, mount) ?: control_get(call, mount->api, id, &info);
	if (r < 0)
		return r;
	if (info.state == SANDBOX_GONE)
		return fail(call, -ENOENT,
			    "the team has no sandbox %s, or its time has ended: check the ID with "
			    "`e2b sandbox list`, or mount new",
			    id);
	return attach(call, mount, &info, false, out);
}

int new_source_open(struct call *call, struct mount *mount, const char *text, struct source **out)
{
	const char *colon = strchr(text, ':');
	const char *template = colon ? colon + 1 : DEFAULT_TEMPLATE;
	AUTO_SANDBOX_INFO info = { 0 };

	if (!*template || !http_is_header_safe(template))
		return fail(call, -EINVAL, "new: takes a template's name or ID, as in new:base");

	int r = mount_need_api(call, mount);
	if (r == 0)
		r = control_create(call, mount->api, template, mount->options.timeout,
				   mount->options.outage, &info);
	if (r < 0)
		return r;

	r = attach(call, mount, &info, true, out);
	if (r < 0) {
		/* Nobody knows of it, and it holds nothing. */
		struct call cleanup = { .patience = call->patience };
		if (control_kill(&cleanup, mount->api, info.id) < 0)
			return fail(call, r, "%s (the new sandbox %s is left)", call->why, info.id);
		return r;
	}
	printf("%s\n", info.id);
	fflush(stdout);
	return 0;
}
