#include "batches.h"

#include <sys/mman.h>
#include <sys/param.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/thread.h>

#include "apply.h"
#include "descriptor.h"
#include "events/lookout.h"
#include "lock_table.h"
#include "status.h"

/* Those of a batch that has ended, for when it comes again. */
struct kept_outcomes {
	struct list link;
	uint64_t batch;
	struct buf bytes;
};

struct batches {
	const struct holdings *holdings;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct receipt *receipt; /* The line of the batch that runs is that batch's alone. */
	struct list kept;
	struct run *running;
};

struct run {
	/* Its own, since it goes on for whichever request comes next, until it is settled. */
	struct call call;
	struct batch_head head;
	struct wire changes;
	struct span payloads;
	struct receipt_line *line;
	struct buf outcomes;
};

struct batches *batches_new(const struct holdings *holdings)
{
	struct batches *batches = NEW(struct batches);

	batches->holdings = holdings;
	pthread_mutex_init(&batches->lock, NULL);
	pthread_cond_init(&batches->changed, NULL);
	batches->receipt = receipt_open(holdings->premises);
	list_init(&batches->kept);
	return batches;
}

static void forget_outcomes(struct batches *batches, uint64_t last)
{
	LIST_EACH(kept, &batches->kept, struct kept_outcomes, link) {
		if (kept->batch > last)
			continue;
		list_remove(&kept->link);
		buf_free(&kept->bytes);
		free(kept);
	}
}

void batches_free(struct batches *batches)
{
	forget_outcomes(batches, UINT64_MAX);
	receipt_close(batches->receipt);
	free(batches);
}

void batches_tick(struct batches *batches)
{
	LOCKED(&batches->lock);
	if (!batches->running)
		receipt_renew(batches->receipt);
}

static void add_bare_outcome(struct run *run, int error, const char *why)
{
	wire_outcome(WIRE_WRITER(&run->outcomes),
		     &(struct outcome){ .error = error, .why = why, .stamp = stamp_now() });
}

static void run_change(const struct holdings *holdings, struct run *run,
		       const struct change *change, struct change_terms terms)
{
	struct batch_progress progress = run->line->progress;
	struct intent earlier = run->line->intent;
	AUTO(step_close)
	struct step step = {
		.call = &run->call,
		.holdings = holdings,
		.change = change,
		.payload = span_part(run->payloads, 0, (off_t)change->payload),
		.line = run->line,
		.redo = progress.state == BATCH_BEGUN ? &earlier : NULL,
		.subject.fd = -1,
		.directories = { { .fd = -1 }, { .fd = -1 } },
	};

	run->call.why[0] = '\0';
	int r = call_check(&run->call);
	if (r == 0)
		r = lock_table_check_era(&run->call, holdings->locks, terms.era);
	if (r == 0)
		r = apply_change(&step);
	if (r < 0)
		progress = (struct batch_progress){ progress.next, BATCH_FAILED, -r };
	else
		progress = (struct batch_progress){ progress.next + 1, BATCH_WAITING };
	receipt_advance(run->line, progress);

	tidy_after(holdings, change);
	if (r < 0)
		add_bare_outcome(run, -r, run->call.why);
	else
		report_step(&step, terms.reports, &run->outcomes);
}

/* Goes on from wherever an earlier guest got to. */
static void run_changes(const struct holdings *holdings, struct run *run)
{
	struct batch_progress progress = run->line->progress;

	if (progress.state == BATCH_SKIPPED)
		return;

	for (uint32_t index = 0; wire_has_more(&run->changes); index++) {
		struct change change = { 0 };
		struct change_terms terms = { 0 };
		wire_change_terms(&run->changes, &terms);
		wire_change(&run->changes, &change);

		if (index < progress.next || progress.state == BATCH_FAILED) {
			tidy_after(holdings, &change);
			add_bare_outcome(run, index < progress.next ? 0 : progress.error, "");
		} else {
			lookout_begin_change(holdings->lookout);
			run_change(holdings, run, &change, terms);
			lookout_end_change(holdings->lookout, &change);
			progress = run->line->progress;
		}
		if (progress.state == BATCH_FAILED && index == progress.next)
			return;
		run->payloads.offset += (off_t)change.payload;
	}
	receipt_advance(run->line, (struct batch_progress){ progress.next, BATCH_DONE });
}

enum verdict {
	UNDECIDED,
	GO_AHEAD,
	SKIP
};

static enum verdict judge_predecessor(struct batches *batches, const struct batch_head *head)
{
	if (!head->after)
		return GO_AHEAD;

	const struct receipt_line *line = receipt_find(batches->receipt, head->after);
	struct batch_progress progress = { 0 };
	if (line)
		progress = line->progress;

	if (progress.state == BATCH_DONE)
		return GO_AHEAD;
	if (progress.state == BATCH_FAILED || progress.state == BATCH_SKIPPED)
		return SKIP;
	if (!line && head->after <= head->settled) /* e2bfs knew how it had ended. */
		return GO_AHEAD;
	return head->after <= receipt_settled(batches->receipt) ? SKIP : UNDECIDED;
}

static void settle(struct batches *batches, uint64_t last)
{
	receipt_settle(batches->receipt, last);
	forget_outcomes(batches, last);
	if (batches->running && batches->running->head.number <= last)
		call_cancel(&batches->running->call);
	pthread_cond_broadcast(&batches->changed);
}

/* Waits until the batch may run, and finds it its line. */
static int await_turn(struct batches *batches, struct call *call, struct run *run)
{
	for (;;) {
		if (run->head.number <= receipt_settled(batches->receipt))
			return fail(call, -ESTALE, "a batch has come after it was given up");

		if (!batches->running) {
			run->line = receipt_find(batches->receipt, run->head.number);
			if (run->line)
				return 0;

			enum verdict verdict = judge_predecessor(batches, &run->head);
			if (verdict != UNDECIDED)
				run->line = receipt_add(batches->receipt, run->head.number);
			if (run->line && verdict == SKIP)
				receipt_advance(run->line,
						(struct batch_progress){ 0, BATCH_SKIPPED });
			if (run->line)
				return 0;
		}
		if (call_wait(call, &batches->changed, &batches->lock) < 0)
			return -EAGAIN;
	}
}

static int run_in_turn(struct batches *batches, struct call *call, struct run *run)
{
	LOCKED(&batches->lock);
	settle(batches, run->head.settled);
	int r = call->cancelled ? -EAGAIN : await_turn(batches, call, run);
	if (r < 0)
		return r;

	LIST_EACH(kept, &batches->kept, struct kept_outcomes, link) {
		if (kept->batch == run->head.number) {
			buf_add(&run->outcomes, kept->bytes.data, kept->bytes.length);
			return 0;
		}
	}

	batches->running = run;
	{
		UNLOCKED(&batches->lock);
		run_changes(batches->holdings, run);
	}
	batches->running = NULL;
	pthread_cond_broadcast(&batches->changed);

	struct kept_outcomes *kept = NEW(struct kept_outcomes);
	kept->batch = run->head.number;
	buf_add(&kept->bytes, run->outcomes.data, run->outcomes.length);
	list_append(&batches->kept, &kept->link);
	return 0;
}

/* No change runs unless all of them make sense. */
static int check_changes(struct errand *errand)
{
	struct wire *arguments = &errand->arguments;
	uint64_t payloads = 0;

	for (size_t i = 0; i < MOST_CHANGES && wire_has_more(arguments); i++) {
		struct change change = { 0 };
		wire_change_terms(arguments, &(struct change_terms){ 0 });
		wire_change(arguments, &change);
		payloads += change.payload;
	}
	wire_require(arguments, payloads == errand->body_left);
	return errand_check_arguments(errand);
}

/* Has all of the body in a file, so that no change is cut short. A pipe is drained into a new one,
 * for the caller to close. */
static int gather_payloads(struct errand *errand, struct span *payloads)
{
	*payloads = (struct span){ errand->body, 0, (off_t)errand->body_left };
	if (payloads->length)
		payloads->offset = lseek(errand->body, 0, SEEK_CUR);
	if (payloads->offset >= 0)
		return 0;

	AUTO_CLOSE int copy = or_errno(memfd_create("payloads", MFD_CLOEXEC));
	int r;
	if (copy < 0)
		r = copy;
	else
		r = errand_write_to(errand, copy, 0, errand->body_left, NULL);
	if (r == 0)
		*payloads = (struct span){ TAKE_FD(copy), 0, payloads->length };
	return r;
}

int serve_change(struct batches *batches, struct errand *errand)
{
	struct run run = { 0 };

	wire_batch_head(&errand->arguments, &run.head);
	run.changes = errand->arguments;
	int r = check_changes(errand);
	if (r == 0)
		r = gather_payloads(errand, &run.payloads);
	if (r < 0)
		return r;

	r = run_in_turn(batches, &errand->call, &run);
	/* The changes have been made, so e2bfs must not take this for their failure. */
	if (r == 0 && errand_add(errand, run.outcomes.data, run.outcomes.length) < 0)
		r = -EAGAIN;
	if (run.payloads.fd != errand->body)
		close(run.payloads.fd);
	buf_free(&run.outcomes);
	return r;
}
