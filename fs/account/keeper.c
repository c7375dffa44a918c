#include "keeper.h"

#include <math.h>
#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/thread.h>

#include "orders.h"

/* All in seconds. */
#define BUSY_AFTER_A_CALL 300.0
#define LONGEST_RENEWAL_PERIOD 60.0
#define QUICK_LOOK 0.5
#define SLOW_LOOK 30.0
#define PATIENCE 10.0
#define PARTING_PATIENCE 3.0

bool keeper_wants(const struct mount_options *options, double idle)
{
	return options->keepalive == KEEPALIVE_ALWAYS ||
	       (options->keepalive == KEEPALIVE_BUSY && idle < BUSY_AFTER_A_CALL);
}

/* A wanted sandbox is never further than this from having its whole timeout ahead of it. */
static double renewal_period(const struct member *member)
{
	return MIN(member->mount->options.timeout / 3.0, LONGEST_RENEWAL_PERIOD);
}

/* The functions from here to look_interval() need the member's lock. */
static double time_left(const struct member *member)
{
	return member->info.end - api_now(member->mount->api);
}

static bool is_wanted(struct member *member)
{
	double now = monotonic_now();

	if (!member->sandbox || member->closing || member->info.state != SANDBOX_RUNNING)
		return false;
	if (member_has_work(member))
		member->worked = now;

	double last_use = member->sandbox->last_used;
	if (member->worked)
		last_use = MAX(last_use, member->worked);
	return keeper_wants(&member->mount->options, now - last_use);
}

static bool needs_extension(struct member *member)
{
	double period = renewal_period(member);

	/* An extension that gained nothing, at the cap say, is not repeated at once. */
	return is_wanted(member) && time_left(member) < member->mount->options.timeout - period &&
	       (!member->extended || monotonic_now() - member->extended >= period / 2);
}

/* A pause cuts the streams of other clients too, so it is the default only for our own sandboxes.
 */
static bool may_roll_over(const struct member *member)
{
	enum rollover option = member->mount->options.rollover;

	return option == ROLLOVER_ALWAYS || (option == ROLLOVER_OWN && member->info.made_by_e2bfs);
}

/* As late as is safe, since the work may end first. */
static bool needs_rollover(struct member *member)
{
	double period = renewal_period(member);

	return member->at_cap && may_roll_over(member) && time_left(member) < period &&
	       is_wanted(member) && monotonic_now() - member->rolled_over >= period / 4;
}

/* Others may pause, resume, kill or shorten a sandbox at any time, and only the API tells. */
static double look_interval(struct member *member)
{
	double state_age = monotonic_now() - member->state_since;

	if (member->info.state != SANDBOX_RUNNING) {
		bool asked_for = member->sandbox->last_used > member->asked;
		return asked_for ? QUICK_LOOK : MIN(QUICK_LOOK + state_age / 10, SLOW_LOOK);
	}
	if (member->info.end && time_left(member) <= 0)
		return MIN(QUICK_LOOK - time_left(member) / 10, SLOW_LOOK);
	if (is_wanted(member))
		return MIN(renewal_period(member), SLOW_LOOK);
	return SLOW_LOOK;
}

bool keeper_is_due(struct member *member)
{
	LOCKED(&member->lock);
	double now = monotonic_now();

	if (!member->sandbox || member->talking || member->ordered == SANDBOX_GONE)
		return false;
	if (member->failed > member->asked && now - member->tended < renewal_period(member) / 4)
		return false;
	return needs_extension(member) || needs_rollover(member) ||
	       now - member->asked >= look_interval(member);
}

static char *timestamp(double when)
{
	char text[32] = "";
	time_t seconds = (time_t)when;
	struct tm fields;

	if (gmtime_r(&seconds, &fields))
		strftime(text, sizeof(text), "%FT%TZ", &fields);
	return xstrdup(text);
}

/* By this machine's clock, which is the one that its user sees. */
static char *end_timestamp(const struct member *member)
{
	return timestamp((double)wall_now().tv_sec + round(time_left(member)));
}

static char *cap_warning(const struct member *member)
{
	AUTO_FREE char *end = end_timestamp(member);

	if (may_roll_over(member))
		return xasprintf(
			"the plan's limit on one run ends sandbox %s at %s: if it is still "
			"in use just before then, e2bfs pauses and resumes it",
			member->id, end);
	return xasprintf("the plan's limit on one run ends sandbox %s at %s: before then, write "
			 "pause and then resume to its state file, or mount with -o rollover",
			 member->id, end);
}

/* Returns the end as it was, if there is to be an extension, or else a negative number. */
static double begin_extension(struct member *member)
{
	LOCKED(&member->lock);
	if (!needs_extension(member))
		return -1;
	member->extended = monotonic_now();
	return member->info.end;
}

/* The server clamps an extension silently, so only an end that stays put shows the cap. */
static void check_gain(struct member *member, double old_end)
{
	LOCKED(&member->lock);
	if (member->at_cap || !old_end || member->info.end > old_end || !is_wanted(member))
		return;

	AUTO_FREE char *warning = cap_warning(member);
	log_warning("%s", warning);
	member->at_cap = true;
}

static int look_and_extend(struct call *call, struct member *member)
{
	struct mount *mount = member->mount;

	int r = member_look(call, member, monotonic_now());
	if (r < 0)
		return r;

	double old_end = begin_extension(member);
	if (old_end < 0)
		return 0;

	r = control_extend(call, mount->api, member->id, mount->options.timeout);
	if (r == 0)
		r = member_look(call, member, monotonic_now());
	if (r >= 0)
		check_gain(member, old_end);
	return r;
}

void keeper_tend(struct call *call, struct member *member)
{
	call->patience = call->patience ?: PATIENCE;
	int r = look_and_extend(call, member);

	LOCKED(&member->lock);
	bool trouble = r < 0 && call_check(call) == 0 && is_wanted(member);
	if (trouble && !member->untended)
		log_error("cannot extend the life of sandbox %s: %s", member->id,
			  call_cause(call, r));
	member->untended = trouble;
	member->tended = monotonic_now();

	/* Only on fresh news: another mount may have started the new run already. */
	if (r >= 0 && !member->talking && needs_rollover(member)) {
		member->rolled_over = member->tended;
		order_begin_rollover(member);
	}
}

static bool owes_extension(struct member *member)
{
	LOCKED(&member->lock);
	member->extended = 0; /* The last one may have been cut short. */
	return needs_extension(member) && member->sandbox->running_jobs > 0;
}

void keeper_part(struct member *member)
{
	if (owes_extension(member))
		keeper_tend(&(struct call){ .patience = PARTING_PATIENCE }, member);
}

void keeper_describe(struct member *member, json_object *sandbox)
{
	bool ends = member->info.state == SANDBOX_RUNNING && member->info.end;
	AUTO_FREE char *end = ends ? end_timestamp(member) : NULL;
	AUTO_FREE char *warning = member->at_cap ? cap_warning(member) : NULL;

	json_set_string(sandbox, "ends_at", end);
	json_set_string(sandbox, "warning", warning);
}
