#include "member_directory.h"

#include <math.h>
#include <strings.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/files/files.h>

#include "keeper.h"
#include "orders.h"

/* All in seconds. */
#define API_REST 10.0 /* No question aside follows an unanswered one sooner. */
#define DIAGNOSIS_AGE 0.5
#define GUARD_AGE 1.0
#define CONNECT_PATIENCE 15.0

/* member_look() for a call that has other work, which an API that is down must not hold up. */
static int look_aside(struct call *call, struct member *member, double since)
{
	double patience = call->patience;

	call->patience = ASIDE_PATIENCE;
	int r = member_look(call, member, since);
	call->patience = patience;
	return r;
}

static bool api_is_resting(const struct member *member)
{
	return member->failed > member->asked && monotonic_now() - member->failed < API_REST;
}

/* A request has failed. The proxy says the same of a paused sandbox, a dead one and a hiccup. */
static void diagnose(struct call *call, void *context)
{
	struct member *member = context;
	double age;

	{
		LOCKED(&member->lock);
		if (api_is_resting(member))
			return;
		age = member->info.auto_resume ? 0 : DIAGNOSIS_AGE;
	}
	look_aside(call, member, monotonic_now() - age);
}

/* Any request wakes a sandbox that has auto-resume, so none goes to one on old news, or on news
 * from before a connection broke, since that is how a pause shows. */
static int check_before_traffic(struct call *call, struct member *member)
{
	double since = monotonic_now();
	bool overdue;

	{
		LOCKED(&member->lock);
		if (!member->info.auto_resume)
			return 0;
		overdue = member->info.end && member->info.end <= api_now(member->mount->api);
		if (!overdue && api_is_resting(member))
			return 0;
		if (!overdue)
			since = MAX(since - GUARD_AGE,
				    link_stats(member->sandbox->envd->link).last_break);
	}
	if (look_aside(call, member, since) < 0 && overdue)
		return fail(call, -EAGAIN,
			    "sandbox %s may have paused, and the API does not tell: %s", member->id,
			    call->why);
	call->why[0] = '\0';
	return 0;
}

static bool is_awaited(void *context)
{
	return member_is_awaited(context);
}

static int wake_if_awaited(struct call *call, struct member *member)
{
	if (!member_is_awaited(member))
		return 0;

	LOCKED(&member->lock);
	int r = member_await_quiet(call, member);
	if (r == 0 && member_is_awaited(member))
		order_begin_wake(member);
	return r;
}

static int guard(struct call *call, void *context)
{
	int r = check_before_traffic(call, context);

	if (r < 0)
		return r;
	return wake_if_awaited(call, context);
}

static int pause_sandbox(struct call *call, struct member *member)
{
	struct sandbox *sandbox = sandbox_directory_sandbox(member->directory);

	if (sandbox && member_state(member) == SANDBOX_RUNNING) {
		int r = files_sync(call, sandbox->files, NULL);
		if (r < 0)
			return fail(call, r, "sandbox %s was not paused, as a change failed: %s",
				    member->id, call_cause(call, r));
	}
	return order_pause(call, member);
}

static int resume_sandbox(struct call *call, struct member *member)
{
	int r = order_resume(call, member);

	if (r < 0)
		return r;
	return order_long_timeout(call, member);
}

static bool is_word(const char *line, const char *word)
{
	const char *start = line + strspn(line, " \t");
	size_t length = strlen(word);

	return !strncasecmp(start, word, length) && !start[length + strspn(start + length, " \t")];
}

static int obey(struct call *call, void *context, const char *line)
{
	if (is_word(line, "pause"))
		return pause_sandbox(call, context);
	if (is_word(line, "resume"))
		return resume_sandbox(call, context);
	if (is_word(line, "kill"))
		return order_kill(call, context);
	return fail(call, -EINVAL, "state takes pause, resume or kill, and not '%.40s'", line);
}

/* The writer gets only the errno, and finds its sentence in the log by the sandbox's ID. */
static int write_state(struct call *call, void *context, const char *line)
{
	const struct member *member = context;

	int r = obey(call, context, line);
	if (r < 0 && call->why[0] && !strstr(call->why, member->id))
		return fail(call, r, "sandbox %s: %s", member->id, call->why);
	return r;
}

static int look_recently(struct call *call, struct member *member)
{
	return member_look(call, member, monotonic_now() - member->mount->options.cache_timeout);
}

static int read_state(struct call *call, void *context, struct buf *text)
{
	int state = look_recently(call, context);

	if (state >= 0)
		buf_printf(text, "%s\n", sandbox_state_name(state));
	return MIN(state, 0);
}

/* A member keeps only what its link needs, so this always asks. */
static int read_info(struct call *call, void *context, struct buf *text)
{
	struct member *member = context;
	struct api *api = member->mount->api;
	double asked = monotonic_now();
	AUTO_SANDBOX_INFO info = { 0 };

	int r = control_get(call, api, member->id, &info);
	if (r < 0)
		return r;
	member_learn(member, &info, asked);

	LOCKED(&member->lock);
	const char *domain = member->info.domain ?: api_settings(api)->domain;
	AUTO_JSON *description = sandbox_info_describe_in_detail(&info, domain);
	buf_add_json(text, description);
	return 0;
}

static bool may_wake(struct member *member)
{
	LOCKED(&member->lock);
	return member->mount->options.wake && member->ordered == SANDBOX_RUNNING;
}

/* Gives a copy of what is known, if the sandbox can be used. Returns whether it lacks a token. */
static int copy_info(struct call *call, struct member *member, struct sandbox_info *info)
{
	LOCKED(&member->lock);
	sandbox_info_merge(info, &member->info);

	int r = sandbox_info_check_version(call, &member->info);
	if (r < 0)
		return r;
	return !info->token || (info->private_traffic && !info->traffic_token);
}

/* Gives a copy of all that is needed to connect, if the sandbox is running. */
static int prepare(struct call *call, struct member *member, struct sandbox_info *info)
{
	/* A list tells the state, but neither the token nor whether a request would resume it. */
	double began = monotonic_now();
	int state = look_recently(call, member);
	if (state == SANDBOX_RUNNING)
		state = member_look(call, member, began);
	if (state < 0)
		return state;

	bool wakes = state == SANDBOX_PAUSED && may_wake(member);
	if (state != SANDBOX_RUNNING && !wakes)
		return member_refuse(call, member, state);

	int r = copy_info(call, member, info);
	if (r >= 0 && wakes)
		r = resume_sandbox(call, member);
	else if (r > 0)
		r = order_tokens(call, member);
	if (r == 0)
		r = copy_info(call, member, info);
	if (r < 0)
		return r;
	return member_refuse(call, member, info->state);
}

static int open_sandbox(struct call *call, struct member *member, const struct sandbox_info *info,
			struct sandbox **out)
{
	const struct settings *settings = api_settings(member->mount->api);
	AUTO_FREE char *url = settings_port_url(settings, member->id, info->domain, ENVD_PORT);
	struct sandbox_config config = mount_sandbox_config(member->mount);
	double patience = call->patience;

	config.envd.url = url;
	config.envd.token = info->token;
	config.envd.sandbox_id = member->id;
	call->patience = patience ?: MIN(CONNECT_PATIENCE, member->mount->options.outage);
	int r = sandbox_open(call, &config, out);
	call->patience = patience;
	if (r == -EHOSTUNREACH)
		return fail(call, r, "%s: check the network, and E2B_SANDBOX_URL or E2B_DOMAIN",
			    call->why);
	return r;
}

static int connect_member(struct call *call, void *context, struct sandbox **sandbox,
			  struct interpreter_address *interpreter)
{
	struct member *member = context;
	double deadline = monotonic_now() + (call->patience ?: member->mount->options.outage);
	AUTO_SANDBOX_INFO info = { 0 };
	int r;

	/* There is no link to block yet, so wait in spells, and ask the API between them. */
	do {
		r = prepare(call, member, &info);
		if (r == 0)
			r = open_sandbox(call, member, &info, sandbox);
	} while (r == -EHOSTUNREACH && monotonic_now() < deadline);
	if (r < 0)
		return r;

	struct link *link = (*sandbox)->envd->link;
	(*sandbox)->last_used = -INFINITY; /* To mount is not to use. */

	/* The link may have requests already, so the hooks come after what they need. */
	LOCKED(&member->lock);
	member->sandbox = *sandbox;
	link_set_diagnosis(link, diagnose, member);
	link_set_guard(link, guard, member);
	link_set_exemption(link, is_awaited, member);
	member_gate(member);

	member->traffic_token = TAKE(info.traffic_token);
	member->interpreter_url = settings_port_url(api_settings(member->mount->api), member->id,
						    info.domain, INTERPRETER_PORT);
	*interpreter =
		(struct interpreter_address){ member->interpreter_url, member->traffic_token };
	return 0;
}

/* An order uses the link, which is about to go. */
static void note_closing(void *context)
{
	struct member *member = context;

	LOCKED(&member->lock);
	member->closing = true;
	member->wake_after = INFINITY;
	member_await_quiet(&(struct call){ 0 }, member);
}

static void describe(void *context, json_object *sandbox)
{
	struct member *member = context;

	LOCKED(&member->lock);
	json_set_string(sandbox, "state", sandbox_state_name(member->info.state));
	json_set_printable(sandbox, "template", member->info.template);
	keeper_describe(member, sandbox);
}

static void hold(void *context)
{
	((struct member *)context)->references++;
}

static void drop(void *context)
{
	((struct member *)context)->references--;
}

struct member *member_new(struct mount *mount, const char *id, const char *place)
{
	static const struct sandbox_hooks hooks = {
		.connect = connect_member,
		.closing = note_closing,
		.read_state = read_state,
		.write_state = write_state,
		.read_info = read_info,
		.describe = describe,
		.hold = hold,
		.drop = drop,
	};
	struct member *member = NEW(struct member);

	member->mount = mount;
	member->info = (struct sandbox_info){ .id = xstrdup(id), .state = SANDBOX_GONE };
	member->id = member->info.id;
	member->courier = workers_new();
	member->wake_after = INFINITY;
	pthread_mutex_init(&member->lock, NULL);
	pthread_cond_init(&member->quiet, NULL);
	member->directory = sandbox_directory_new(mount, place, &hooks, member);
	return member;
}

void member_free(struct member *member)
{
	keeper_part(member);
	sandbox_directory_free(member->directory);
	workers_free(member->courier);
	sandbox_info_free(&member->info);
	free(member->interpreter_url);
	free(member->traffic_token);
	free(member);
}
