/* e2bctl snapshot and fork. */
#include <stdio.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/e2b/copies.h>

#include "account.h"
#include "dialogue.h"
#include "e2bctl.h"

#define MOST_FORKS 100

/* Gives the ID of a sandbox that runs, and has every change that its mounts were given. */
static int prepare_source(struct call *call, struct account *account, const char *chosen_mount,
			  char *word, const char **id)
{
	AUTO_SANDBOX_INFO info = { 0 };

	int r = account_choose_one(call, account, chosen_mount, word, id);
	if (r == 0)
		r = account_connect(call, account);
	if (r == 0)
		r = account_look_up(call, account, *id, &info);
	if (r < 0)
		return r;
	if (info.state == SANDBOX_PAUSED)
		return copies_refuse_paused(call, *id);

	r = places_sync(call, &account->places, *id);
	if (r == 0)
		account_defer_signals(call);
	return r;
}

static void add_line(void *text, const char *line)
{
	buf_printf(text, "%s\n", line);
}

static int list_snapshots(struct call *call, char *word)
{
	AUTO_ACCOUNT account = { 0 };
	AUTO_BUF text = { 0 };
	const char *id = NULL;
	int r = 0;

	if (word)
		r = account_choose_one(call, &account, NULL, word, &id);
	if (r == 0)
		r = account_connect(call, &account);
	if (r == 0)
		r = copies_list_snapshots(call, account.api, id, add_line, &text);
	if (r < 0)
		return r;
	return print_output(call, buf_text(&text));
}

static int make_snapshot(struct call *call, const char *chosen_mount, char *word,
			 const struct snapshot_order *order)
{
	AUTO_ACCOUNT account = { 0 };
	AUTO_FREE char *snapshot = NULL;
	const char *id = NULL;

	int r = prepare_source(call, &account, chosen_mount, word, &id);
	if (r == 0)
		r = copies_snapshot(call, account.api, id, order, &snapshot);
	if (r == 0) {
		AUTO_FREE char *line = xasprintf("%s\n", snapshot);
		r = print_output(call, line);
	}
	return r;
}

int command_snapshot(struct call *call, const char *chosen_mount, int argc, char **argv)
{
	static const struct option options[] = {
		{ "name", required_argument, NULL, 'n' },
		{ "disk-only", no_argument, NULL, 'd' },
		{ "list", no_argument, NULL, 'l' },
		{ 0 },
	};
	struct snapshot_order order = { 0 };
	bool lists = false;

	for (int option; (option = next_option(argc, argv, "ln:", options)) != -1;) {
		if (option == 'n')
			order.name = optarg;
		else if (option == 'd')
			order.disk_only = true;
		else if (option == 'l')
			lists = true;
		else
			return EXIT_USAGE;
	}
	if (argc - optind > 1 || (lists && (order.name || order.disk_only)))
		return usage_error();
	if (order.name && (!*order.name || !http_is_header_safe(order.name))) {
		call_explain(call, "--name takes a name like a template's, such as my-app:v2");
		return bad_usage(call);
	}

	if (lists)
		return list_snapshots(call, argv[optind]);
	return make_snapshot(call, chosen_mount, argv[optind], &order);
}

struct brood {
	struct buf ids; /* A line each. */
	unsigned failures;
};

static void note_fork(void *context, const char *id, const char *cause)
{
	struct brood *brood = context;

	if (id) {
		add_line(&brood->ids, id);
		return;
	}
	brood->failures++;
	log_error("a fork did not start (%.200s): mend that, and fork again for the rest", cause);
}

static void brood_free(struct brood *brood)
{
	buf_free(&brood->ids);
}

static int make_forks(struct call *call, const char *chosen_mount, char *word, unsigned count,
		      unsigned seconds)
{
	AUTO_ACCOUNT account = { 0 };
	AUTO(brood_free) struct brood brood = { 0 };
	const struct fork_order order = { count, seconds, note_fork, &brood };
	const char *id = NULL;

	int r = prepare_source(call, &account, chosen_mount, word, &id);
	if (r == 0)
		r = copies_fork(call, account.api, id, &order);
	if (r == 0)
		r = print_output(call, buf_text(&brood.ids));

	char *rest = seconds > LONGEST_SURE_EXTENSION ? brood.ids.data : NULL;
	while (r == 0 && (id = strsep(&rest, "\n")) && *id)
		r = account_prolong(call, &account, id, seconds);
	if (r == 0 && brood.failures)
		return EXIT_FAILURE;
	return r;
}

static int parse_count(struct call *call, const char *text, unsigned *count)
{
	uint64_t number;

	if (!parse_u64(text, &number) || number < 1 || number > MOST_FORKS)
		return fail(call, -EINVAL, "--count takes a number from 1 to %d", MOST_FORKS);
	*count = (unsigned)number;
	return 0;
}

int command_fork(struct call *call, const char *chosen_mount, int argc, char **argv)
{
	static const struct option options[] = {
		{ "count", required_argument, NULL, 'c' },
		{ "timeout", required_argument, NULL, 't' },
		{ 0 },
	};
	unsigned count = 1, seconds = DEFAULT_TIMEOUT;

	for (int option; (option = next_option(argc, argv, "c:t:", options)) != -1;) {
		int r;
		if (option == 'c')
			r = parse_count(call, optarg, &count);
		else if (option == 't')
			r = parse_timeout(call, optarg, &seconds);
		else
			return EXIT_USAGE;
		if (r < 0)
			return bad_usage(call);
	}
	if (argc - optind > 1)
		return usage_error();
	return make_forks(call, chosen_mount, argv[optind], count, seconds);
}
