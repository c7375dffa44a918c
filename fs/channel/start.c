#include "start.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>
#include <sysexits.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/channel/channel.h>
#include <e2bfs/e2b/fields.h>
#include <e2bfs/e2b/process.h>

#define MARK "e2bfs-script"
#define OPENING "\001" MARK "\002"
#define LONGEST_PREAMBLE (1UL << 20) /* A shell's start-up files may print anything. */
#define KEPT_COMPLAINT 2048UL
#define KEEPALIVE_SECONDS 2
#define MOST_ROUNDS 12
/* From the script's first word to the first frame. A damaged program may never end. */
#define LONGEST_START 12.0

extern const char start_script[], start_script_end[];
extern const char guest_x86_64[], guest_x86_64_end[], guest_aarch64[], guest_aarch64_end[];

static struct program {
	const char *machine, *bytes, *end;
	uint64_t hash;
} programs[] = {
	{ "x86_64", guest_x86_64, guest_x86_64_end },
	{ "aarch64", guest_aarch64, guest_aarch64_end },
};

/* What start.sh is told. */
struct plan {
	uint64_t first;
	struct buf pieces;
	bool damaged;
};

/* One run of it. */
struct round {
	struct call call;
	struct call *asker;
	const struct start *start;
	uint32_t pid;
	double deadline; /* Or 0. */
	struct buf preamble, complaint;
	size_t printed;
	bool streaming;
	int exit_code;
};

bool channel_owns_script(const char *argument)
{
	return strstr(argument, MARK);
}

static void hash_programs(void)
{
	for (struct program *each = programs; each < programs + COUNT_OF(programs); each++)
		each->hash = wire_hash(each->bytes, each->end - each->bytes, 0);
}

static char *compose_script(const struct start *start, const struct plan *plan)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct buf script = { 0 };

	pthread_once(&once, hash_programs);
	for (size_t i = 0; i < COUNT_OF(programs); i++)
		buf_printf(&script, "%s=%016" PRIx64 " ", programs[i].machine, programs[i].hash);
	buf_printf(&script, "stream=%" PRIu64 " oldest=%" PRIu64 " ", start->stream,
		   start->oldest_awaited);
	buf_printf(&script, "mount=%s first=%" PRIu64 " damaged=%d pieces=(%s)\n", start->mount_id,
		   plan->first, plan->damaged, buf_text(&plan->pieces));
	buf_add(&script, start_script, start_script_end - start_script);
	return buf_take(&script);
}

/* The words after the opening. There are none if that has not come. */
static struct fields words_of(const struct round *round)
{
	struct fields words = fields_of(&round->preamble);
	const char *opening = memmem(words.at, words.end - words.at, OPENING, strlen(OPENING));

	words.at = opening ? opening + strlen(OPENING) : words.end;
	return words;
}

static bool skip_past(struct fields *words, const char *wanted)
{
	for (const char *word; (word = fields_next(words));)
		if (streq(word, wanted))
			return true;
	return false;
}

static bool has_said(const struct round *round, const char *word)
{
	struct fields words = words_of(round);

	return skip_past(&words, word);
}

static int on_output(void *context, enum process_output which, const char *bytes, size_t length)
{
	struct round *round = context;
	const struct start *start = round->start;

	if (which == PROCESS_STDERR || !round->streaming)
		round->printed += length;
	if (round->printed > LONGEST_PREAMBLE)
		return fail(&round->call, -EPROTO, "the sandbox's shell does not stop printing");

	if (which == PROCESS_STDERR) {
		buf_add(&round->complaint, bytes, length);
		if (round->complaint.length > KEPT_COMPLAINT)
			buf_consume(&round->complaint, round->complaint.length - KEPT_COMPLAINT);
		return 0;
	}
	if (round->streaming)
		return start->receive(start->context, bytes, length);

	buf_add(&round->preamble, bytes, length);
	struct fields words = words_of(round);
	if (!round->deadline && words.at < words.end)
		round->deadline = monotonic_now() + LONGEST_START;
	round->streaming = skip_past(&words, WORD_FRAMES);
	if (!round->streaming)
		return 0;
	return start->receive(start->context, words.at, words.end - words.at);
}

static int on_started(void *context, uint32_t pid)
{
	((struct round *)context)->pid = pid;
	return 0;
}

static bool is_stuck(const struct round *round)
{
	return !round->streaming && round->deadline && monotonic_now() > round->deadline;
}

static bool is_given_up(struct call *call)
{
	const struct round *round = CONTAINER_OF(call, struct round, call);

	return call_check(round->asker) < 0 || is_stuck(round);
}

/* Goes on as if it had ended by itself. */
static int end_stuck_round(struct round *round)
{
	struct envd *envd = round->start->envd;
	struct retry retry = retry_begin(round->asker, envd->link);

	buf_printf(&round->complaint, "\nit has not answered in %.0f s", LONGEST_START);
	round->exit_code = 128 + SIGKILL;
	int r = process_signal(&retry, envd, round->pid, true);
	return r == -ENOENT ? 0 : r;
}

static int run_round(struct round *round, const struct plan *plan)
{
	struct envd *envd = round->start->envd;
	struct retry retry = retry_begin(&round->call, envd->link);
	AUTO_FREE char *script = compose_script(round->start, plan);
	struct process_stream stream = {
		.started = on_started,
		.output = on_output,
		.context = round,
		.keepalive = KEEPALIVE_SECONDS,
	};

	envd->scripts_run++;
	int r = process_start(&retry, envd, script, &stream);
	round->exit_code = stream.exit_code;
	if (r == -EINTR && is_stuck(round))
		return end_stuck_round(round);
	if (r == -EINTR)
		return call_check(round->asker);
	return r < 0 && round->call.why[0] ? fail(round->asker, r, "%s", round->call.why) : r;
}

static int upload_program(struct call *call, const struct start *start,
			  const struct program *program, const char *place, struct buf *pieces)
{
	struct retry retry = retry_begin(call, start->envd->link);
	int r = 0;

	for (const char *at = program->bytes;
	     at < program->end && (r == 0 || retry_again(&retry, &r));) {
		AUTO_FREE char *name =
			xasprintf("e2bfs-guest-%s.%016" PRIx64, start->mount_id, random_u64());
		AUTO_FREE char *path = xasprintf("%s/%s", place, name);
		size_t length = program->end - at;

		if (retry.failures)
			length = MIN(length, start->pace->size);
		r = envd_upload(&retry, start->envd, path,
				&(struct http_request){ .body = at, .body_length = length });
		if (r == 0) {
			retry_progress(&retry);
			buf_printf(pieces, " %s", name);
			at += length;
		} else if (retry.may_have_run) {
			pace_failed(start->pace, length);
		}
	}
	return r;
}

static const char *last_complaint(struct round *round)
{
	struct buf *text = &round->complaint;

	while (ends_with(buf_text(text), "\n"))
		buf_truncate(text, text->length - 1);

	const char *newline = strrchr(buf_text(text), '\n');
	if (newline)
		return newline + 1;
	return text->length ? text->data : "it gives no reason";
}

static int cannot_start(struct round *round, bool for_now)
{
	return fail(round->asker, for_now ? -EAGAIN : -ENOEXEC,
		    "e2bfs-guest cannot start in the sandbox (exit code %d): %.300s",
		    round->exit_code, last_complaint(round));
}

static const struct program *program_for(const char *machine)
{
	for (size_t i = 0; i < COUNT_OF(programs); i++)
		if (streq(programs[i].machine, machine))
			return &programs[i];
	return NULL;
}

/* The script has ended with no stream. Returns 0 if the plan for another round is made. */
static int plan_next(struct round *round, struct plan *plan, bool *replaced)
{
	struct call *call = round->asker;
	struct fields words = words_of(round);
	const char *machine = fields_next(&words);

	if (!machine)
		return cannot_start(round, round->start->has_worked);
	if (!program_for(machine))
		return fail(
			call, -ENOEXEC,
			"the sandbox's processor is '%.40s', and e2bfs-guest is built for x86_64 "
			"and aarch64 only",
			machine);
	if (has_said(round, WORD_INTACT))
		return cannot_start(round,
				    round->start->has_worked || round->exit_code == EX_TEMPFAIL);

	buf_truncate(&plan->pieces, 0);
	plan->damaged = has_said(round, "starting");
	if (plan->damaged && *replaced)
		return fail(call, -ENOEXEC,
			    "e2bfs-guest is damaged in the sandbox as soon as it is uploaded, or "
			    "cannot run there (exit code %d): %.200s",
			    round->exit_code, last_complaint(round));
	if (plan->damaged) {
		*replaced = true;
		plan->first = 0;
		return 0;
	}

	if (has_said(round, "nowhere"))
		return fail(
			call, -ENOEXEC,
			"the sandbox has no place for e2bfs-guest: one of /var/tmp, /tmp, /dev/shm "
			"and ~/.cache must have 2 MiB free and allow execution");
	const char *number = skip_past(&words, "place") ? fields_next(&words) : NULL;
	const char *place = fields_next(&words);
	if (!number || !place || !parse_u64(number, &plan->first) || plan->first > MOST_ROUNDS)
		return cannot_start(round, round->start->has_worked);

	int r = upload_program(call, round->start, program_for(machine), place, &plan->pieces);
	if (r != -ENOSPC && r != -EROFS)
		return r;
	/* A piece that is missing has the script tidy that place, and offer the next. */
	buf_puts(&plan->pieces, " missing");
	return 0;
}

int start_guest(struct call *call, const struct start *start)
{
	struct plan plan = { 0 };
	bool replaced = false;
	int r = 0;

	for (unsigned rounds = 0; r == 0; rounds++) {
		struct round round = {
			.call = { .abandoned = is_given_up, .patience = call->patience },
			.asker = call,
			.start = start,
		};

		r = run_round(&round, &plan);
		if (r == -EINVAL && start->has_worked && !round.preamble.length)
			r = -EAGAIN; /* So envd refuses when there is no process slot. */
		else if (r == 0 && round.streaming)
			r = fail(call, -EAGAIN, "e2bfs-guest has left or was killed");
		else if (r == 0 && rounds == MOST_ROUNDS)
			r = cannot_start(&round, false);
		else if (r == 0)
			r = plan_next(&round, &plan, &replaced);
		buf_free(&round.preamble);
		buf_free(&round.complaint);
	}
	buf_free(&plan.pieces);
	return r;
}
