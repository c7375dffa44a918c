/* The sources SANDBOX_ID, new, new:TEMPLATE and new:SNAPSHOT: one sandbox of the account. */
#include <e2bfs/tree/source.h>

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/e2b/creation.h>

#include "fleet.h"
#include "orders.h"

#define DEFAULT_TEMPLATE "base"
/* Seconds. The API has answered by then, and a sandbox may be slow to start or resume. */
#define WAKING_PATIENCE 30.0
#define SHORTFALL_TO_MENTION 120.0

struct hosted_source {
	struct source source;
	struct mount *mount;
	struct fleet *fleet;
	char *id;
	bool created, resumed, mounted;
};

/* A sandbox that was made or resumed for nothing would be billed. Nobody knows of the first, and
 * the second might be killed at its end, with all that it holds. */
static void undo_start(struct hosted_source *hosted)
{
	struct call call = { .patience = MIN(WAKING_PATIENCE, hosted->mount->options.outage) };
	int r = 0;

	if (hosted->created)
		r = control_kill(&call, hosted->mount->api, hosted->id);
	else if (hosted->resumed)
		r = control_pause(&call, hosted->mount->api, hosted->id);
	if (r < 0)
		fprintf(stderr, "e2bfs: warning: sandbox %s is left running\n", hosted->id);
}

static void close_source(struct source *source)
{
	struct hosted_source *hosted = CONTAINER_OF(source, struct hosted_source, source);

	fleet_free(hosted->fleet);
	if (!hosted->mounted)
		undo_start(hosted);
	free(hosted->id);
	free(hosted);
}

static void describe(struct source *source, json_object *status)
{
	struct hosted_source *hosted = CONTAINER_OF(source, struct hosted_source, source);

	json_set_bool(status, "wake", hosted->mount->options.wake);
}

static void note_mounted(struct source *source)
{
	struct hosted_source *hosted = CONTAINER_OF(source, struct hosted_source, source);

	hosted->mounted = true;
	if (hosted->created) {
		printf("%s\n", hosted->id);
		fflush(stdout);
	}
}

static void mention_shortfall(struct mount *mount, struct member *member)
{
	unsigned wanted = mount->options.timeout;

	LOCKED(&member->lock);
	double left = member->info.end - api_now(mount->api);
	if (wanted > LONGEST_SURE_EXTENSION && member->info.end &&
	    left < wanted - SHORTFALL_TO_MENTION)
		fprintf(stderr,
			"e2bfs: warning: the plan does not allow -o timeout=%u, so the sandbox has "
			"%.0f minutes\n",
			wanted, left / 60);
}

static int bring_up(struct call *call, struct hosted_source *hosted, struct member *member,
		    const struct sandbox_info *info)
{
	/* Before the resume, which is billed. */
	int r = sandbox_info_check_version(call, info);
	if (r == 0)
		r = creation_check_privacy(call, hosted->mount->options.creation, info);
	if (r == 0 && info->state == SANDBOX_PAUSED) {
		r = order_resume(call, member);
		hosted->resumed = r == 0;
	}
	if (r == 0)
		r = sandbox_directory_connect(call, member->directory);
	if (r < 0 || !(hosted->created || hosted->resumed))
		return r;

	r = order_long_timeout(call, member);
	if (r == 0)
		mention_shortfall(hosted->mount, member);
	return r;
}

static int attach(struct call *call, struct mount *mount, const struct sandbox_info *info,
		  bool created, struct source **out)
{
	struct hosted_source *hosted = NEW(struct hosted_source);

	*hosted = (struct hosted_source){
		.mount = mount,
		.fleet = fleet_new(mount, (struct item){ 0 }),
		.id = xstrdup(info->id),
		.created = created,
	};
	struct member *member = fleet_admit(hosted->fleet, info, monotonic_now());
	hosted->source = (struct source){
		.root = sandbox_directory_root(member->directory),
		.name = hosted->id,
		.describe = describe,
		.mounted = note_mounted,
		.close = close_source,
	};

	call->patience = MIN(WAKING_PATIENCE, mount->options.outage);
	int r = bring_up(call, hosted, member, info);
	if (r < 0)
		close_source(&hosted->source);
	else
		*out = &hosted->source;
	return r;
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

	int r = mount_need_api(call, mount);
	if (r == 0)
		r = control_get(call, mount->api, id, &info);
	if (r < 0)
		return r;
	if (info.state == SANDBOX_GONE)
		return control_refuse_unknown(call, id);
	return attach(call, mount, &info, false, out);
}

int new_source_open(struct call *call, struct mount *mount, const char *text, struct source **out)
{
	const char *colon = strchr(text, ':');
	const struct creation_order order = {
		.template = colon ? colon + 1 : DEFAULT_TEMPLATE,
		.seconds = mount->options.timeout,
		.fields = mount->options.creation,
		.patience = mount->options.outage,
	};
	AUTO_SANDBOX_INFO info = { 0 };

	if (!*order.template || !http_is_header_safe(order.template))
		return fail(call, -EINVAL, "new: takes a template or a snapshot, as in new:base");

	int r = mount_need_api(call, mount);
	if (r == 0)
		r = creation_run(call, mount->api, &order, &info);
	if (r < 0)
		return r;
	return attach(call, mount, &info, true, out);
}
