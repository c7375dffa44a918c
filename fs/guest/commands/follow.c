/* Tells of all the runs that a mount follows. Output that trickles goes with the news. Of output
 * that pours only the size does, since a GET carries ten times what the stream does, and holds up
 * no reply. */
#include <poll.h>
#include <sys/inotify.h>
#include <sys/param.h>

#include <e2bfs/base/thread.h>

#include "handlers.h"
#include "spool.h"

#define LONGEST_TAIL (64UL << 10)
#define NEWS_SIZE (128UL << 10)
/* Once the stream has had its share, it still takes such tails as the echo of a key. */
#define SHARE (256UL << 10)
#define SHARE_SECONDS 0.1
#define SHORT_TAIL 512UL

#define WARNING_SECONDS 2.0 /* Before the subscription ends. */
#define SWEEP_SECONDS 0.5   /* For what inotify does not show. */
#define LOOK_MILLISECONDS 50
#define POURING_MILLISECONDS 3

struct followed {
	struct command_interest interest;
	int watch;
	bool stirred, told, ended;
};

struct follower {
	const char *spool;
	struct errand *errand;
	struct followed *runs;
	size_t count, ended;
	int notifier;

	struct buf reports, tails[COMMAND_LOGS];
	double share_began;
	size_t shared;
	bool pouring;
};

static void follower_free(struct follower *follower)
{
	free(follower->runs);
	closep(&follower->notifier);
	buf_free(&follower->reports);
	for (size_t i = 0; i < COMMAND_LOGS; i++)
		buf_free(&follower->tails[i]);
}

static int tell(struct follower *follower, bool expiring)
{
	AUTO_BUF news = { 0 };

	wire_bool(WIRE_WRITER(&news), &expiring);
	buf_add(&news, buf_text(&follower->reports), follower->reports.length);
	buf_free(&follower->reports);
	return errand_tell(follower->errand, news.data, news.length);
}

static size_t longest_tail(struct follower *follower)
{
	if (monotonic_now() - follower->share_began > SHARE_SECONDS) {
		follower->share_began = monotonic_now();
		follower->shared = 0;
	}
	return follower->shared < SHARE ? LONGEST_TAIL : SHORT_TAIL;
}

static bool is_news(const struct followed *followed, const struct command_state *state)
{
	const struct command_interest *interest = &followed->interest;

	if (interest->expected && !state->session && state->phase != COMMAND_ENDED)
		return false;
	return !followed->told || state->phase != COMMAND_RUNNING ||
	       state->sizes[COMMAND_STDOUT] > interest->offsets[COMMAND_STDOUT] ||
	       state->sizes[COMMAND_STDERR] > interest->offsets[COMMAND_STDERR];
}

static void look_at(struct follower *follower, struct followed *followed)
{
	struct command_interest *interest = &followed->interest;
	struct command_report report;

	if (followed->watch < 0) {
		AUTO_FREE char *path = run_path(follower->spool, interest->run, "");
		followed->watch = inotify_add_watch(follower->notifier, path,
						    IN_MODIFY | IN_CLOSE_WRITE | IN_DELETE);
	}
	followed->stirred = false;
	run_read_state(follower->spool, interest->run, &report.state);
	if (!is_news(followed, &report.state))
		return;

	follower->pouring |= !run_read_tails(follower->spool, interest->offsets,
					     longest_tail(follower), follower->tails, &report);
	wire_command_report(WIRE_WRITER(&follower->reports), &report);
	for (size_t i = 0; i < COMMAND_LOGS; i++) {
		interest->offsets[i] = MAX(interest->offsets[i], report.state.sizes[i]);
		follower->shared += report.tails[i].length;
	}
	interest->expected = false;
	followed->told = report.state.session;
	followed->ended = report.state.phase != COMMAND_RUNNING;
	follower->ended += followed->ended;
}

static int look_around(struct follower *follower, bool sweep)
{
	int r = 0;

	follower->pouring = false;
	for (size_t i = 0; i < follower->count && r == 0; i++) {
		struct followed *followed = &follower->runs[i];
		if (!followed->ended && (sweep || followed->stirred || followed->watch < 0))
			look_at(follower, followed);
		if (follower->reports.length > NEWS_SIZE)
			r = tell(follower, false);
	}
	return r == 0 && follower->reports.length ? tell(follower, false) : r;
}

static void await_events(struct follower *follower)
{
	_Alignas(struct inotify_event) char events[4096];

	if (follower->pouring)
		poll(NULL, 0, POURING_MILLISECONDS);
	poll(&(struct pollfd){ .fd = follower->notifier, .events = POLLIN }, 1, LOOK_MILLISECONDS);

	ssize_t length = read(follower->notifier, events, sizeof(events));
	for (ssize_t at = 0; at < length;) {
		const struct inotify_event *event = (const struct inotify_event *)(events + at);
		at += (ssize_t)(sizeof(*event) + event->len);
		for (size_t i = 0; i < follower->count; i++)
			follower->runs[i].stirred |= follower->runs[i].watch == event->wd;
	}
}

static void read_interests(struct follower *follower, struct wire *arguments)
{
	struct buf runs = { 0 };

	for (; wire_has_more(arguments); follower->count++) {
		struct followed followed = { .watch = -1 };
		wire_command_interest(arguments, &followed.interest);
		buf_add(&runs, &followed, sizeof(followed));
	}
	follower->runs = (struct followed *)buf_take(&runs);
}

/* Without inotify, it looks at every run each time. */
static void watch_for_new_runs(struct follower *follower)
{
	AUTO_FREE char *runs = xasprintf("%s/runs", follower->spool);

	make_private(runs);
	follower->notifier = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	inotify_add_watch(follower->notifier, runs, IN_CREATE);
}

static void raise_to(atomic_ullong *highest, unsigned long long number)
{
	unsigned long long seen = *highest;

	while (seen < number && !atomic_compare_exchange_weak(highest, &seen, number))
		continue;
}

int serve_command_follow(struct guest_commands *commands, struct errand *errand)
{
	AUTO(follower_free)
	struct follower follower = {
		.spool = commands->premises->spool,
		.errand = errand,
		.notifier = -1,
	};
	uint64_t number = wire_number(&errand->arguments, 0, UINT64_MAX);
	double next_sweep = 0, warning = monotonic_now() + LONGEST_SUBSCRIPTION - WARNING_SECONDS;
	bool warned = false;

	read_interests(&follower, &errand->arguments);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;

	raise_to(&commands->newest_follower, number);
	watch_for_new_runs(&follower);
	r = tell(&follower, false);
	while (r == 0 && commands->newest_follower == number && errand_is_heard(errand)) {
		bool sweep = monotonic_now() >= next_sweep;
		if (sweep)
			next_sweep = monotonic_now() + SWEEP_SECONDS;
		r = look_around(&follower, sweep);
		if (r < 0 || follower.ended == follower.count)
			break;
		if (!warned && monotonic_now() > warning) {
			warned = true;
			r = tell(&follower, true);
		}
		await_events(&follower);
	}
	return r;
}
