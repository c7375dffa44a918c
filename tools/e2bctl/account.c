#include "account.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define MOST_AT_ONCE 8
/* The rest are in seconds. */
#define FIRST_CONTACT_PATIENCE 3.0
#define FIRST_ANSWER_WAIT 10.0
#define PATIENCE 60.0
#define LONGEST_TIMEOUT (366 * 86400U)
#define SHORTFALL_TO_MENTION 120.0

static atomic_bool interrupted;
static volatile sig_atomic_t deferred_signal;

static void note_signal(int number)
{
	deferred_signal = number;
	interrupted = true;
}

void account_defer_signals(struct call *call)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };

	for (size_t i = 0; i < COUNT_OF(endings); i++)
		if (signal(endings[i], note_signal) == SIG_IGN)
			signal(endings[i], SIG_IGN);
	if (call)
		call->stop = &interrupted;
}

void account_free(struct account *account)
{
	for (size_t i = 0; i < account->count; i++) {
		free(account->targets[i].id);
		free(account->targets[i].cause);
		json_object_put(account->targets[i].findings);
	}
	free(account->targets);
	places_free(&account->places);
	api_free(account->api);
}

void account_heed_signals(void)
{
	if (deferred_signal) {
		signal(deferred_signal, SIG_DFL);
		raise(deferred_signal);
	}
}

static void expect_first_contact(struct call *call)
{
	call->patience = FIRST_CONTACT_PATIENCE;
	call->least_wait = FIRST_ANSWER_WAIT;
}

int account_connect(struct call *call, struct account *account)
{
	expect_first_contact(call);
	if (account->api)
		return 0;
	return api_new(call, PATIENCE, &account->api);
}

static void append_target(struct account *account, const char *id)
{
	bool full = (account->count & (account->count - 1)) == 0;

	if (full)
		account->targets = xreallocarray(account->targets, account->count * 2 + 1,
						 sizeof(struct target));
	account->targets[account->count++] = (struct target){ .id = xstrdup(id) };
}

static int add_named(struct call *call, struct account *account, char *id)
{
	for (char *letter = id; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	/* The text is not repeated: it may be a key, pasted in the wrong place. */
	if (!is_sandbox_id(id))
		return fail(call, -EINVAL, "that is not a sandbox's ID: `e2bctl list` shows them");

	for (size_t i = 0; i < account->count; i++)
		if (streq(account->targets[i].id, id))
			return 0;
	append_target(account, id);
	return 0;
}

/* To keep either of two values would choose sandboxes that were not meant. */
static int add_pair(struct call *call, json_object *pairs, const char *pair)
{
	if (metadata_contradicts(pairs, pair))
		return fail(call, -EINVAL,
			    "the key %.*s is given two values, and no sandbox has both: "
			    "run the command once for each",
			    (int)strcspn(pair, "="), pair);
	if (!metadata_add_pair(pairs, pair))
		return fail(call, -EINVAL,
			    "to choose by metadata, give only KEY=VALUE, as in app=demo");
	return 0;
}

int parse_metadata(struct call *call, char **words, json_object **metadata)
{
	if (!*words)
		return 0;

	AUTO_JSON *pairs = must_have(json_object_new_object());
	for (; *words; words++) {
		int r = add_pair(call, pairs, *words);
		if (r < 0)
			return r;
	}
	*metadata = TAKE(pairs);
	return 0;
}

static void add_listed(void *account, const struct sandbox_info *info)
{
	append_target(account, info->id);
}

static int add_matching(struct call *call, struct account *account, char **words)
{
	AUTO_JSON *metadata = NULL;

	int r = parse_metadata(call, words, &metadata);
	if (r == 0)
		r = account_connect(call, account);
	if (r == 0)
		r = control_list(call, account->api, metadata, add_listed, account);
	if (r == 0 && account->count == 0)
		return fail(call, -ENOENT,
			    "no sandbox has that metadata: `e2bctl list` shows what they have");
	return r;
}

static int add_own(struct call *call, struct account *account, const char *chosen_mount)
{
	const char *id = NULL;

	int r = places_find_own(call, &account->places, chosen_mount, &id);
	if (r == 0)
		append_target(account, id);
	return r;
}

int account_choose(struct call *call, struct account *account, const char *chosen_mount,
		   char **words)
{
	int r = 0;

	if (!*words)
		r = add_own(call, account, chosen_mount);
	else if (strchr(*words, '='))
		r = add_matching(call, account, words);
	else
		for (; *words && r == 0; words++)
			r = add_named(call, account, *words);
	if (r == 0)
		places_find(&account->places);
	return r;
}

int account_choose_one(struct call *call, struct account *account, const char *chosen_mount,
		       char *word, const char **id)
{
	int r = account_choose(call, account, chosen_mount, (char *[]){ word, NULL });
	if (r < 0)
		return r;
	if (account->count > 1)
		return fail(call, -EINVAL, "%zu sandboxes have that metadata: give the ID of one",
			    account->count);
	*id = account->targets[0].id;
	return 0;
}

int account_look_up(struct call *call, const struct account *account, const char *id,
		    struct sandbox_info *info)
{
	int r = control_get(call, account->api, id, info);
	if (r < 0)
		return r;
	call->patience = PATIENCE;
	if (info->state == SANDBOX_GONE)
		return control_refuse_unknown(call, id);
	return 0;
}

int account_prolong(struct call *call, const struct account *account, const char *id,
		    unsigned seconds)
{
	AUTO_SANDBOX_INFO info = { 0 };
	int r = 0;

	if (seconds <= SHORTFALL_TO_MENTION)
		return 0;
	if (seconds > LONGEST_SURE_EXTENSION)
		r = control_extend(call, account->api, id, seconds);
	if (r == 0)
		r = account_look_up(call, account, id, &info);
	if (r < 0)
		return r;

	double left = info.end - api_now(account->api);
	if (info.end && left < seconds - SHORTFALL_TO_MENTION)
		log_warning("the plan does not allow %u seconds, so sandbox %s has %.0f minutes",
			    seconds, id, left / 60);
	return 0;
}

struct round {
	struct account *account;
	target_task *task;
	const void *context;
	atomic_size_t next;
	atomic_bool hopeless; /* The others would fail in the same way. */
};

static void run_task(struct round *round, struct target *target)
{
	struct call call = { .stop = &interrupted };

	expect_first_contact(&call);
	if (round->hopeless)
		target->result = -ECANCELED;
	else
		target->result = round->task(&call, round->account, target, round->context);

	target->done = target->result != 0;
	if (target->result < 0 && target->result != -ECANCELED)
		target->cause = xstrdup(call_cause(&call, target->result));
	if (target->result == -EHOSTUNREACH)
		round->hopeless = true;
}

static void take_targets(void *context)
{
	struct round *round = context;

	for (size_t i; (i = round->next++) < round->account->count;)
		if (!round->account->targets[i].done)
			run_task(round, &round->account->targets[i]);
}

void account_each(struct account *account, target_task *task, const void *context)
{
	struct round round = { account, task, context };
	struct workers *workers = workers_new();

	for (size_t i = 0; i < MIN(account->count, MOST_AT_ONCE); i++)
		workers_run(workers, take_targets, &round);
	workers_free(workers);
}

int account_report(const struct account *account)
{
	size_t untried = 0;
	int status = 0;

	for (size_t i = 0; i < account->count; i++) {
		const struct target *target = &account->targets[i];

		if (target->result < 0)
			status = EXIT_FAILURE;
		if (target->result == -ECANCELED)
			untried++;
		if (!target->cause)
			continue;
		if (account->count == 1 || strstr(target->cause, target->id))
			log_error("%s", target->cause);
		else
			log_error("sandbox %s: %s", target->id, target->cause);
	}
	if (untried)
		log_error("%zu of the sandboxes may be as they were: see `e2bctl list`", untried);
	return status;
}

int parse_timeout(struct call *call, const char *text, unsigned *seconds)
{
	uint64_t number;

	if (!parse_u64(text, &number) || number < 1 || number > LONGEST_TIMEOUT)
		return fail(call, -EINVAL, "--timeout takes seconds, from 1 to a year");
	*seconds = (unsigned)number;
	return 0;
}
