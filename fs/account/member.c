#include "member.h"

#include <math.h>
#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/files/files.h>

/* All in seconds. */
#define LONGEST_DOUBT 5.0     /* For so long, both the API and the proxy may be mistaken. */
#define CALL_BEFORE_PAUSE 3.0 /* A call that much before a pause may have been cut by it. */
#define CALL_FRESHNESS 30.0   /* An older call was answered without the sandbox. */

int member_refuse(struct call *call, const struct member *member, enum sandbox_state state)
{
	if (state == SANDBOX_PAUSED)
		return fail(call, -EHOSTDOWN,
			    "sandbox %s is paused: write resume to its state file", member->id);
	if (state == SANDBOX_GONE)
		return fail(call, -ENODEV, "sandbox %s is gone: it was killed, or its time ended",
			    member->id);
	return 0;
}

static bool has_transfers(const struct member *member)
{
	struct files_stats stats = files_stats(member->sandbox->files);

	return stats.transfers || stats.pending_changes;
}

bool member_has_work(const struct member *member)
{
	return member->sandbox->running_jobs > 0 || has_transfers(member);
}

bool member_is_awaited(const struct member *member)
{
	double last_call = member->sandbox->last_used;

	return last_call > member->wake_after && monotonic_now() - last_call < CALL_FRESHNESS;
}

/* The API also denies knowing a sandbox while its own store fails. Blocking the link ends every
 * job, so that takes a second witness. */
static bool is_surely_gone(const struct member *member)
{
	if (member->blocked ||
	    (member->info.end && member->info.end <= api_now(member->mount->api)))
		return true;
	return monotonic_now() - member->state_since >= LONGEST_DOUBT &&
	       link_stats(member->sandbox->envd->link).state != LINK_UP;
}

static enum sandbox_state state_to_act_on(const struct member *member)
{
	if (member->ordered == SANDBOX_GONE)
		return SANDBOX_GONE;
	if (member->info.state == SANDBOX_GONE && is_surely_gone(member))
		return SANDBOX_GONE;
	if (member->info.state == SANDBOX_PAUSED)
		return SANDBOX_PAUSED;
	return member->ordered;
}

void member_gate(struct member *member)
{
	if (!member->sandbox)
		return;

	struct link *link = member->sandbox->envd->link;
	struct call refusal = { 0 };
	int error = member_refuse(&refusal, member, state_to_act_on(member));
	if (error) {
		link_block(link, error, refusal.why);
	} else if (member->blocked) {
		if (!member->closing)
			files_expire(member->sandbox->files);
		link_unblock(link);
	}
	member->blocked = error != 0;
}

static void update_text(char **kept, const char *news)
{
	if (news && !(*kept && streq(*kept, news))) {
		free(*kept);
		*kept = xstrdup(news);
	}
}

void sandbox_info_merge(struct sandbox_info *kept, const struct sandbox_info *news)
{
	kept->state = news->state;
	kept->start = news->start ?: kept->start;
	kept->end = news->end ?: kept->end;
	kept->made_by_e2bfs |= news->made_by_e2bfs;
	kept->auto_resume |= news->auto_resume;
	kept->private_traffic |= news->private_traffic;
	update_text(&kept->template, news->template);
	update_text(&kept->envd_version, news->envd_version);
	update_text(&kept->domain, news->domain);
	update_text(&kept->token, news->token);
	update_text(&kept->traffic_token, news->traffic_token);
}

/* While its store fails, the API tells of a sandbox's previous pause, if there was one. */
static bool is_of_an_earlier_run(const struct member *member, const struct sandbox_info *info)
{
	return info->state == SANDBOX_PAUSED && member->info.state == SANDBOX_RUNNING &&
	       info->start && info->start < member->info.start - 1 &&
	       member->info.end > api_now(member->mount->api);
}

/* For a connected sandbox whose state has just changed, and was last as before at that time. */
static void set_alarm(struct member *member, double last_seen)
{
	double now = monotonic_now();

	member->wake_after = INFINITY;
	if (!member->mount->options.wake || member->info.state != SANDBOX_PAUSED ||
	    member->ordered != SANDBOX_RUNNING || member->closing)
		return;

	double paused = now - (api_now(member->mount->api) - member->info.end);
	member->wake_after = MIN(MAX(paused, last_seen), now) - CALL_BEFORE_PAUSE;
	if (has_transfers(member))
		sandbox_touch(member->sandbox);
}

void member_take_news(struct member *member, const struct sandbox_info *info, double asked)
{
	bool changed = info->state != member->info.state;
	double last_seen = member->asked;

	if (asked <= member->asked)
		return;
	member->asked = asked;
	if (is_of_an_earlier_run(member, info))
		return;

	if (changed || info->end > member->info.end + 1)
		member->at_cap = false;
	if (changed)
		member->state_since = monotonic_now();
	if (info->state == SANDBOX_RUNNING)
		member->ordered = SANDBOX_RUNNING;
	sandbox_info_merge(&member->info, info);
	if (!member->sandbox)
		return;

	if (changed)
		set_alarm(member, last_seen);
	member_gate(member);
	if (changed) {
		log_info("the API says that sandbox %s is %s", member->id,
			 sandbox_state_name(info->state));
		mount_expire_all(member->mount);
	}
}

void member_learn(struct member *member, const struct sandbox_info *info, double asked)
{
	LOCKED(&member->lock);
	if (!member->talking)
		member_take_news(member, info, asked);
}

enum sandbox_state member_state(struct member *member)
{
	LOCKED(&member->lock);
	return member->info.state;
}

int member_await_quiet(struct call *call, struct member *member)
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

void member_end_talk(struct member *member)
{
	member->talking = false;
	pthread_cond_broadcast(&member->quiet);
}

/* With the lock held, and after member_await_quiet(). */
static int ask(struct call *call, struct member *member)
{
	AUTO_SANDBOX_INFO info = { 0 };
	bool was_gone = member->info.state == SANDBOX_GONE;
	double asked = monotonic_now();
	int r;

	member->talking = true;
	{
		UNLOCKED(&member->lock);
		if (was_gone)
			r = control_glance(call, member->mount->api, member->id, &info);
		else
			r = control_get(call, member->mount->api, member->id, &info);
	}
	member_end_talk(member);

	if (r == 0)
		member_take_news(member, &info, asked);
	else if (call_check(call) == 0)
		member->failed = monotonic_now();
	return r;
}

int member_look(struct call *call, struct member *member, double since)
{
	int r = 0;

	LOCKED(&member->lock);
	if (member->asked < since)
		r = member_await_quiet(call, member);
	if (r == 0 && member->asked < since)
		r = ask(call, member);
	return r < 0 ? r : (int)member->info.state;
}
