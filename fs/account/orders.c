#include "orders.h"

#include <math.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/thread.h>

/* For how many seconds a rollover tries each step although the mount may be ending. */
#define ROLLOVER_PATIENCE 30.0

typedef int order_steps(struct call *call, struct member *member);

struct order {
	struct member *member;
	order_steps *steps;
	struct call call;
	bool holds_link;

	/* Under the member's lock. The courier frees the order, unless a caller waits for it. */
	bool has_caller, done;
	int result;
};

/* What anyone asked during an order may tell of the time before it, so this is dated now. */
static void report(struct member *member, const struct sandbox_info *info)
{
	LOCKED(&member->lock);
	member_take_news(member, info, monotonic_now());
}

static void report_state(struct member *member, enum sandbox_state state)
{
	report(member, &(struct sandbox_info){ .state = state });
}

/* No order's reply tells the new end, and no failure tells what state it has left. */
static int look(struct member *member, double patience)
{
	struct call call = { .stop = &member->mount->stopping, .patience = patience };
	AUTO_SANDBOX_INFO info = { 0 };

	int r = control_get(&call, member->mount->api, member->id, &info);
	if (r == 0)
		report(member, &info);
	return r;
}

static void set_ordered(struct member *member, enum sandbox_state state)
{
	LOCKED(&member->lock);
	member->ordered = state;
	if (state != SANDBOX_RUNNING)
		member->wake_after = INFINITY;
	member_gate(member);
}

/* The link is blocked first: the pause cuts our streams, which must not come back and undo it. */
static int pause_steps(struct call *call, struct member *member)
{
	enum sandbox_state before = member_state(member);
	if (before != SANDBOX_GONE)
		set_ordered(member, SANDBOX_PAUSED);

	int r = control_pause(call, member->mount->api, member->id);
	if (r == 0) {
		set_ordered(member, SANDBOX_PAUSED);
		report_state(member, SANDBOX_PAUSED);
	} else if (r != -ENOENT && look(member, ASIDE_PATIENCE) < 0 && before == SANDBOX_RUNNING) {
		set_ordered(member, SANDBOX_RUNNING);
	}
	return r;
}

static int resume_steps(struct call *call, struct member *member)
{
	struct mount *mount = member->mount;
	AUTO_SANDBOX_INFO info = { 0 };

	int r = control_resume(call, mount->api, member->id, mount->options.timeout, &info);
	if (r == 0) {
		report(member, &info);
		look(member, ASIDE_PATIENCE);
	}
	return r;
}

static int kill_steps(struct call *call, struct member *member)
{
	int r = control_kill(call, member->mount->api, member->id);

	if (r == 0) {
		set_ordered(member, SANDBOX_GONE);
		report_state(member, SANDBOX_GONE);
	}
	return r;
}

static int token_steps(struct call *call, struct member *member)
{
	AUTO_SANDBOX_INFO info = { 0 };

	int r = control_get_tokens(call, member->mount->api, member->id, &info);
	if (r == 0)
		report(member, &info);
	return r;
}

static int long_timeout_steps(struct call *call, struct member *member)
{
	struct mount *mount = member->mount;

	if (mount->options.timeout <= LONGEST_SURE_EXTENSION)
		return 0;

	int r = control_extend(call, mount->api, member->id, mount->options.timeout);
	if (r == 0)
		look(member, call->patience ?: ASIDE_PATIENCE);
	return r;
}

static int wake_steps(struct call *call, struct member *member)
{
	int r = resume_steps(call, member);

	if (r == 0) {
		log_info("sandbox %s is resumed for a call", member->id);
		long_timeout_steps(&(struct call){ .patience = ASIDE_PATIENCE }, member);
	} else if (call_check(call) == 0) {
		log_error("cannot wake sandbox %s: %s", member->id, call_cause(call, r));
	}
	return r;
}

/* Nobody asked for this pause, so not even the end of the mount may keep the resume from being
 * tried. */
static int rollover_steps(struct call *call, struct member *member)
{
	struct call firm = { .patience = ROLLOVER_PATIENCE };

	int r = control_pause(&firm, member->mount->api, member->id);
	if (r == 0)
		report_state(member, SANDBOX_PAUSED);
	else if (look(member, ASIDE_PATIENCE) < 0 || member_state(member) != SANDBOX_PAUSED)
		return fail(call, r, "%s", call_cause(&firm, r));

	r = resume_steps(&firm, member);
	if (r == -EHOSTUNREACH)
		r = resume_steps(call, member);
	else if (r < 0)
		call_explain(call, "%s", call_cause(&firm, r));
	if (r == 0)
		long_timeout_steps(&firm, member);
	return r;
}

static int logged_rollover_steps(struct call *call, struct member *member)
{
	log_info("sandbox %s is near the plan's limit on one run, so it is paused and resumed",
		 member->id);

	int r = rollover_steps(call, member);
	if (r < 0)
		log_error("cannot start a new run of sandbox %s, which is %s: %s", member->id,
			  sandbox_state_name(member_state(member)), call_cause(call, r));
	return r;
}

/* The calls that have waited in vain now fail. A later one tries again. */
static void release_link(struct member *member, int result)
{
	if (result < 0 && member->wake_after != INFINITY)
		member->wake_after = monotonic_now();
	link_release(member->sandbox->envd->link);
}

static void carry_out(void *context)
{
	struct order *order = context;
	struct member *member = order->member;

	int r = order->steps(&order->call, member);
	if (r == -ENOENT) {
		report_state(member, SANDBOX_GONE);
		r = member_refuse(&order->call, member, SANDBOX_GONE);
	}

	LOCKED(&member->lock);
	if (r < 0 && call_check(&order->call) == 0 && r != -ENODEV)
		member->failed = monotonic_now();
	if (order->holds_link)
		release_link(member, r);
	order->result = r;
	order->done = true;
	member_end_talk(member);
	if (!order->has_caller)
		free(order);
}

/* With the lock held, so the order cannot end before the caller has let go of that. */
static struct order *begin(struct member *member, order_steps *steps, double patience)
{
	struct order *order = NEW(struct order);

	order->member = member;
	order->steps = steps;
	order->call.stop = &member->mount->stopping;
	order->call.patience = patience;
	member->talking = true;
	workers_run(member->courier, carry_out, order);
	return order;
}

static int give(struct call *call, struct member *member, order_steps *steps)
{
	LOCKED(&member->lock);
	int r = member_await_quiet(call, member);
	if (r < 0)
		return r;

	struct order *order = begin(member, steps, call->patience);
	order->has_caller = true;
	while (!order->done && r == 0)
		r = call_wait(call, &member->quiet, &member->lock);
	if (!order->done) {
		order->has_caller = false;
		call_cancel(&order->call);
		return r;
	}

	r = order->result;
	if (r < 0)
		call_explain(call, "%s", order->call.why);
	free(order);
	return r;
}

int order_pause(struct call *call, struct member *member)
{
	return give(call, member, pause_steps);
}

int order_resume(struct call *call, struct member *member)
{
	return give(call, member, resume_steps);
}

int order_kill(struct call *call, struct member *member)
{
	return give(call, member, kill_steps);
}

int order_tokens(struct call *call, struct member *member)
{
	return give(call, member, token_steps);
}

int order_long_timeout(struct call *call, struct member *member)
{
	return give(call, member, long_timeout_steps);
}

static void begin_holding(struct member *member, order_steps *steps, const char *sentence)
{
	link_hold(member->sandbox->envd->link, sentence);
	begin(member, steps, 0)->holds_link = true;
}

void order_begin_wake(struct member *member)
{
	begin_holding(member, wake_steps, "the sandbox is being resumed");
}

void order_begin_rollover(struct member *member)
{
	begin_holding(member, logged_rollover_steps,
		      "the sandbox is being paused and resumed, to start a new run");
}
