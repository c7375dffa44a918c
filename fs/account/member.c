#include <e2bfs/account/member.h>

#include <math.h>
#include <strings.h>
#include <sys/param.h>

#include <e2bfs/account/keeper.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/files/files.h>

/* All in seconds. */
#define ASIDE_PATIENCE 2.0 /* For a question to the API in the middle of other work. */
#define API_REST 10.0      /* No such question follows an unanswered one sooner. */
#define DIAGNOSIS_AGE 0.5
#define GUARD_AGE 1.0
#define CONNECT_PATIENCE 15.0

/* The errno and sentence for a call on a sandbox in that state, or 0. */
static int refuse(struct call *call, const struct member *member, enum sandbox_state state)
{
	if (state == SANDBOX_PAUSED)
		return fail(call, -EHOSTDOWN,
			    "sandbox %s is paused: write resume to its state file", member->id);
	if (state == SANDBOX_GONE)
		return fail(call, -ENODEV, "sandbox %s is gone: it was killed, or its time ended",
			    member->id);
	return 0;
}

/* With the lock held, for a connected sandbox. */
static void gate_link(struct member *member, enum sandbox_state state)
{
	struct link *link = member->sandbox->envd->link;
	struct call refusal = { 0 };

	int error = refuse(&refusal, member, state);
	if (error) {
		link_block(link, error, refusal.why);
	} else if (link_stats(link).state == LINK_BLOCKED) {
		if (!member->closing)
			files_expire(member->sandbox->files);
		link_unblock(link);
	}
}

static void update_text(char **kept, const char *news)
{
	if (news && !(*kept && streq(*kept, news))) {
		free(*kept);
		*kept = xstrdup(news);
	}
}

/* Each kind of reply leaves some fields out. With the lock held. */
static void merge(struct sandbox_info *kept, const struct sandbox_info *news)
{
	kept->state = news->state;
	kept->end = news->end ?: kept->end;
	kept->auto_resume |= news->auto_resume;
	kept->private_traffic |= news->private_traffic;
	update_text(&kept->template, news->template);
	update_text(&kept->envd_version, news->envd_version);
	update_text(&kept->domain, news->domain);
	update_text(&kept->token, news->token);
	update_text(&kept->traffic_token, news->traffic_token);
}

static void learn(struct member *member, const struct sandbox_info *info, double asked)
{
	bool changed = info->state != member->info.state;

	if (asked <= member->asked)
		return;
	if (changed || info->end > member->info.end + 1)
		member->at_cap = false;
	if (changed)
		member->state_since = monotonic_now();
	member->asked = asked;
	merge(&member->info, info);
	if (!member->sandbox)
		return;

	gate_link(member, info->state);
	if (changed) {
		log_info("sandbox %s is %s", member->id, sandbox_state_name(info->state));
		mount_expire_all(member->mount);
	}
}

void member_learn(struct member *member, const struct sandbox_info *info, double asked)
{
	LOCKED(&member->lock);
	if (!member->talking)
		learn(member, info, asked);
}

enum sandbox_state member_state(struct member *member)
{
	LOCKED(&member->lock);
	return member->info.state;
}

/* With the lock held. */
static int await_quiet(struct call *call, struct member *member)
{
	double began = monotonic_now();

	while (member->talking) {
		int r = call_wait(call, &member->quiet, &member->lock);
		if (r < 0)
			return r;
		if (call->patience > 0 && monotonic_now() - began > call->patience)
			return fail(call, -EHOSTUNREACH, "the API does not answer");
	}
	return 0;
}

/* A request to the API that tells the sandbox's state afterwards. */
typedef int exchange(struct call *call, struct member *member, struct sandbox_info *info);

/* With the lock held, and after await_quiet(). */
static int talk(struct call *call, struct member *member, exchange *request, bool is_order)
{
	AUTO_SANDBOX_INFO info = { 0 };
	double asked = monotonic_now();
	int r;

	member->talking = true;
	{
		UNLOCKED(&member->lock);
		r = request(call, member, &info);
	}
	member->talking = false;
	pthread_cond_broadcast(&member->quiet);

	if (r == 0) /* What anyone asked during an order may tell of the time before it. */
		learn(member, &info, is_order ? monotonic_now() : asked);
	else if (call_check(call) == 0)
		member->failed = monotonic_now();
	return r;
}

static int give_order(struct call *call, struct member *member, exchange *order)
{
	LOCKED(&member->lock);
	int r = await_quiet(call, member) ?: talk(call, member, order, true);

	if (r == -ENOENT)
		learn(member, &(struct sandbox_info){ .state = SANDBOX_GONE }, monotonic_now());
	return r == -ENOENT ? refuse(call, member, SANDBOX_GONE) : r;
}

static int ask_state(struct call *call, struct member *member, struct sandbox_info *info)
{
	return control_get(call, member->mount->api, member->id, info);
}

int member_look(struct call *call, struct member *member, double since)
{
	LOCKED(&member->lock);
	int r = member->asked >= since ? 0 : await_quiet(call, member);

	if (r == 0 && member->asked < since)
		r = talk(call, member, ask_state, false);
	return r < 0 ? r : (int)member->info.state;
}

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
static int guard(struct call *call, void *context)
{
	struct member *member = context;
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

static int order_resume(struct call *call, struct member *member, struct sandbox_info *info)
{
	struct mount *mount = member->mount;

	return control_resume(call, mount->api, member->id, mount->options.timeout, info);
}

static int order_tokens(struct call *call, struct member *member, struct sandbox_info *info)
{
	return control_get_tokens(call, member->mount->api, member->id, info);
}

static void set_gate(struct member *member, bool paused)
{
	LOCKED(&member->lock);
	if (member->sandbox)
		gate_link(member, paused ? SANDBOX_PAUSED : member->info.state);
}

/* The pause cuts our streams, which must not come back and wake the sandbox. */
static int order_pause(struct call *call, struct member *member, struct sandbox_info *info)
{
	set_gate(member, true);
	int r = control_pause(call, member->mount->api, member->id);
	if (r < 0)
		set_gate(member, false);
	info->state = SANDBOX_PAUSED;
	return r;
}

static int order_kill(struct call *call, struct member *member, struct sandbox_info *info)
{
	info->state = SANDBOX_GONE;
	return control_kill(call, member->mount->api, member->id);
}

int member_resume(struct call *call, struct member *member)
{
	int r = give_order(call, member, order_resume);

	if (r == 0) /* The reply does not tell the new end. */
		look_aside(call, member, monotonic_now());
	return r;
}

int member_grant_long_timeout(struct call *call, struct member *member)
{
	struct mount *mount = member->mount;

	if (mount->options.timeout <= LONGEST_SURE_EXTENSION)
		return 0;
	int r = control_extend(call, mount->api, member->id, mount->options.timeout)
			?: member_look(call, member, monotonic_now());
	return MIN(r, 0);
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
	return give_order(call, member, order_pause);
}

static bool is_word(const char *line, const char *word)
{
	const char *start = line + strspn(line, " \t");
	size_t length = strlen(word);

	return !strncasecmp(start, word, length) && !start[length + strspn(start + length, " \t")];
}

static int write_state(struct call *call, void *context, const char *line)
{
	if (is_word(line, "pause"))
		return pause_sandbox(call, context);
	if (is_word(line, "resume"))
		return member_resume(call, context) ?: member_grant_long_timeout(call, context);
	if (is_word(line, "kill"))
		return give_order(call, context, order_kill);
	return fail(call, -EINVAL, "state takes pause, resume or kill, and not '%.40s'", line);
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

/* Gives a copy of all that is needed to connect, if the sandbox is running. */
static int prepare(struct call *call, struct member *member, struct sandbox_info *info)
{
	/* A list tells the state, but neither the token nor whether a request would resume it. */
	double began = monotonic_now();
	int r = look_recently(call, member);
	if (r == SANDBOX_RUNNING)
		r = member_look(call, member, began);
	if (r != SANDBOX_RUNNING)
		return r < 0 ? r : refuse(call, member, r);

	LOCKED(&member->lock);
	const struct sandbox_info *known = &member->info;
	r = sandbox_info_check_version(call, known);
	if (r == 0 && (!known->token || (known->private_traffic && !known->traffic_token)))
		r = await_quiet(call, member) ?: talk(call, member, order_tokens, true);
	merge(info, known);
	return r ?: refuse(call, member, info->state);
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
	do
		r = prepare(call, member, &info) ?: open_sandbox(call, member, &info, sandbox);
	while (r == -EHOSTUNREACH && monotonic_now() < deadline);
	if (r < 0)
		return r;

	(*sandbox)->last_used = -INFINITY; /* To mount is not to use. */
	link_set_diagnosis((*sandbox)->envd->link, diagnose, member);
	link_set_guard((*sandbox)->envd->link, guard, member);

	LOCKED(&member->lock);
	member->sandbox = *sandbox;
	gate_link(member, member->info.state);
	member->traffic_token = TAKE(info.traffic_token);
	member->interpreter_url = settings_port_url(api_settings(member->mount->api), member->id,
						    info.domain, INTERPRETER_PORT);
	*interpreter =
		(struct interpreter_address){ member->interpreter_url, member->traffic_token };
	return 0;
}

static void note_closing(void *context)
{
	struct member *member = context;

	LOCKED(&member->lock);
	member->closing = true;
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
		.describe = describe,
		.hold = hold,
		.drop = drop,
	};
	struct member *member = NEW(struct member);

	member->mount = mount;
	member->info = (struct sandbox_info){ .id = xstrdup(id), .state = SANDBOX_GONE };
	member->id = member->info.id;
	pthread_mutex_init(&member->lock, NULL);
	pthread_cond_init(&member->quiet, NULL);
	member->directory = sandbox_directory_new(mount, place, &hooks, member);
	return member;
}

void member_free(struct member *member)
{
	keeper_part(member);
	sandbox_directory_free(member->directory);
	sandbox_info_free(&member->info);
	free(member->interpreter_url);
	free(member->traffic_token);
	free(member);
}
