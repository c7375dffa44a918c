/* e2bctl pause, resume and kill: through each mount that has the sandbox, or else the API. */
#include <stdio.h>
#include <strings.h>

#include <e2bfs/base/text.h>

#include "account.h"
#include "dialogue.h"
#include "e2bctl.h"

static bool any_is_left(const struct account *account)
{
	for (size_t i = 0; i < account->count; i++)
		if (!account->targets[i].done)
			return true;
	return false;
}

/* Only now is a key needed. */
static int finish_through_api(struct call *call, struct account *account, target_task *task,
			      const void *context)
{
	int r = 0;

	if (any_is_left(account))
		r = account_connect(call, account);
	if (r == 0) {
		account_defer_signals(NULL);
		account_each(account, task, context);
	}

	int status = account_report(account);
	return r < 0 ? r : status;
}

static int order_mounts(struct call *call, const struct account *account, struct target *target,
			const void *word)
{
	int r = places_order(call, &account->places, target->id, word);

	return r < 0 ? r : r > 0;
}

/* The first mount's pause would strand the changes of a second. */
static int pause_mounts(struct call *call, const struct account *account, struct target *target,
			const void *context)
{
	int r = places_sync(call, &account->places, target->id);

	if (r < 0)
		return r;
	return order_mounts(call, account, target, "pause");
}

static int pause_one(struct call *call, const struct account *account, struct target *target,
		     const void *context)
{
	AUTO_SANDBOX_INFO info = { 0 };

	int r = account_look_up(call, account, target->id, &info);
	if (r == 0)
		r = control_pause(call, account->api, target->id);
	return r < 0 ? r : 1;
}

int command_pause(struct call *call, const char *chosen_mount, int argc, char **argv)
{
	AUTO_ACCOUNT account = { 0 };

	if (next_option(argc, argv, "", (const struct option[]){ { 0 } }) != -1)
		return EXIT_USAGE;

	int r = account_choose(call, &account, chosen_mount, argv + optind);
	if (r < 0)
		return r;
	account_each(&account, pause_mounts, NULL);
	return finish_through_api(call, &account, pause_one, NULL);
}

/* Its mounts are told too, since one that has paused it keeps its link blocked. */
static int resume_one(struct call *call, const struct account *account, struct target *target,
		      const void *context)
{
	unsigned seconds = *(const unsigned *)context;
	AUTO_SANDBOX_INFO info = { 0 };

	int r = account_look_up(call, account, target->id, &info);
	if (r == 0)
		r = control_resume(call, account->api, target->id, seconds, &info);
	if (r == 0)
		r = account_prolong(call, account, target->id, seconds);
	if (r == 0)
		r = places_order(call, &account->places, target->id, "resume");
	return r < 0 ? r : 1;
}

int command_resume(struct call *call, const char *chosen_mount, int argc, char **argv)
{
	static const struct option options[] = { { "timeout", required_argument, NULL, 't' },
						 { 0 } };
	AUTO_ACCOUNT account = { 0 };
	unsigned seconds = 0;

	for (int option; (option = next_option(argc, argv, "t:", options)) != -1;) {
		if (option != 't')
			return EXIT_USAGE;
		if (parse_timeout(call, optarg, &seconds) < 0)
			return bad_usage(call);
	}

	int r = account_choose(call, &account, chosen_mount, argv + optind);
	if (r < 0)
		return r;
	if (seconds == 0) {
		account_each(&account, order_mounts, "resume");
		seconds = DEFAULT_TIMEOUT;
	}
	return finish_through_api(call, &account, resume_one, &seconds);
}

static int kill_one(struct call *call, const struct account *account, struct target *target,
		    const void *context)
{
	AUTO_SANDBOX_INFO info = { 0 };

	int r = account_look_up(call, account, target->id, &info);
	if (r == 0)
		r = control_kill(call, account->api, target->id);
	return r < 0 ? r : 1;
}

static bool user_agrees(const struct account *account)
{
	char answer[16] = "";

	for (size_t i = 0; i < account->count; i++)
		fprintf(stderr, "  %s\n", account->targets[i].id);
	fprintf(stderr, "Kill these %zu sandboxes, and lose their files? [y/N] ", account->count);
	if (!fgets(answer, sizeof(answer), stdin))
		fputc('\n', stderr);
	answer[strcspn(answer, " \r\n")] = '\0';
	return !strcasecmp(answer, "y") || !strcasecmp(answer, "yes");
}

int command_kill(struct call *call, const char *chosen_mount, int argc, char **argv)
{
	static const struct option options[] = { { "yes", no_argument, NULL, 'y' }, { 0 } };
	AUTO_ACCOUNT account = { 0 };
	bool asks = isatty(STDIN_FILENO);

	for (int option; (option = next_option(argc, argv, "y", options)) != -1;) {
		if (option != 'y')
			return EXIT_USAGE;
		asks = false;
	}

	int r = account_choose(call, &account, chosen_mount, argv + optind);
	if (r < 0)
		return r;
	if (asks && account.count > 1 && !user_agrees(&account))
		return fail(call, -ECANCELED, "nothing was killed");
	account_each(&account, order_mounts, "kill");
	return finish_through_api(call, &account, kill_one, NULL);
}
