/* Getting a batch to the sandbox, and its result back, over a link that may fail at any point. */
#include "batch.h"

#include <e2bfs/e2b/fields.h>

#include "draft.h"

#define REPLY_LIMIT (32 * MIB)
#define MOST_LOSSES 3
#define MISSING_PAYLOAD "payload missing, redo "

extern const char guest_batch_sh[], guest_content_sh[], guest_names_sh[];

/* What an attempt may come to, besides a result and an errno. */
enum {
	ANSWERED,
	PAYLOAD_LATE,
	RECEIPT_LOST
};

struct run {
	struct batch *batch;
	struct retry retry;
	const char *receipt; /* See begin_batch in guest/batch.sh. */
	bool may_have_run;
};

static void write_script(const struct run *run, const char *pieces, bool racing, struct buf *script)
{
	const struct batch *batch = run->batch;
	const struct files *files = batch->files;
	AUTO_BUF spent = { 0 };

	status_script_begin(script, files->guest->gnu_tools);
	buf_puts(script, guest_batch_sh);
	/* In this order, since the first calls the second. */
	script_add_needed(script, guest_content_sh, batch->step_lines.data);
	script_add_needed(script, guest_names_sh, batch->step_lines.data);
	script_call(script, "use_directories", files->control_directory, files->parts_directory,
		    NULL);
	if (racing)
		script_call(script, "await_payload", pieces, SCRIPT_NUMBER(batch->payload.length),
			    NULL);
	script_call(script, "begin_batch", SCRIPT_NUMBER(batch->number), run->receipt, NULL);

	buf_printf(script, "carried='%s'\nwatch%s\n", pieces ?: "none",
		   buf_text(&batch->watch_line));
	add_piece_names(&spent, pieces);
	for (size_t at = 0; at < spent.length; at += strlen(spent.data + at) + 1)
		script_call(script, "discard", spent.data + at, NULL);
	buf_puts(script, batch->step_lines.data);
	script_call(script, "end_batch", NULL);
}

/* tar ends with a summary, and has words of its own for a full disk. */
static int step_failure(struct call *call, const char *complaint)
{
	const char *summary = strstr(complaint, "\ntar: Exiting with failure status")
				      ?: strstr(complaint, "\ntar: Error is not recoverable");
	AUTO_FREE char *text =
		xstrndup(complaint, summary ? (size_t)(summary - complaint) : SIZE_MAX);

	int r = script_failure(call, text);
	if (r == -EIO &&
	    (strstr(call->why, ": Wrote only ") || ends_with(call->why, ": short write")))
		r = -ENOSPC;
	if (r == -ENOSPC)
		return fail(call, r, "the sandbox's disk is full");
	/* The tool's own words would only add the names of hidden files. */
	return r == -EIO || r == -ESTALE ? r : fail(call, r, "%s", strerror(-r));
}

static int read_reply(struct batch *batch)
{
	struct fields fields = fields_of(&batch->reply);
	const char *outcome = fields_next(&fields), *complaint = fields_next(&fields);
	uint64_t done;

	if (complaint && streq(outcome, "late"))
		return PAYLOAD_LATE;
	if (complaint && streq(outcome, "lost"))
		return RECEIPT_LOST;
	if (!complaint || !parse_u64(outcome, &done) || done > batch->step_count ||
	    (done < batch->step_count) != (*complaint != '\0'))
		return fail(&batch->call, -EPROTO,
			    "the sandbox's answer to a change makes no sense");

	batch->steps_done = done;
	batch->statuses = (struct status_reader){ fields.at, fields.end };
	batch->payload_missing = starts_with(complaint, MISSING_PAYLOAD);
	batch->may_have_begun = streq(complaint, MISSING_PAYLOAD "1");
	if (*complaint)
		batch->step_result = step_failure(&batch->call, complaint);
	return ANSWERED;
}

static int attempt(struct run *run, const char *pieces, bool racing)
{
	struct batch *batch = run->batch;
	AUTO_BUF script = { 0 };

	write_script(run, pieces, racing, &script);
	run->retry.may_have_run = false;
	int r = script_try(&run->retry, batch->files->envd, &script, &batch->reply, REPLY_LIMIT);
	if (r == 0)
		return read_reply(batch);

	run->may_have_run |= run->retry.may_have_run;
	for (size_t i = 0; i < batch->change_count; i++)
		draft_count_retry(batch->changes[i]->draft);
	return r;
}

struct race {
	struct batch *batch;
	char *name;
	int result;
	bool done;
};

static void upload_beside_script(void *context)
{
	struct race *race = context;
	struct batch *batch = race->batch;
	struct files *files = batch->files;
	struct retry retry = retry_begin(&batch->upload_call, files->envd->link);

	int r = payload_upload_piece(&retry, files, &batch->payload, 0, batch->payload.length,
				     race->name);
	if (r < 0)
		call_cancel(&batch->call); /* The script would wait in vain. */

	LOCKED(&files->lock);
	race->result = r;
	race->done = true;
	files_wake(files);
}

/* Sends the payload and the script side by side, which takes one round trip if all goes well. */
static int race_payload(struct run *run)
{
	struct batch *batch = run->batch;
	struct files *files = batch->files;
	AUTO_FREE char *name = piece_name(files);
	struct race race = { .batch = batch, .name = name };

	workers_run(files->workers, upload_beside_script, &race);
	int r = attempt(run, name, true);
	if (r < 0)
		call_cancel(&batch->upload_call);

	LOCKED(&files->lock);
	while (!race.done)
		pthread_cond_wait(&files->changed, &files->lock);
	batch->call.cancelled = batch->upload_call.cancelled = false;
	if (race.result == 0)
		batch->pieces = TAKE(name);
	if (r != -ECANCELED || files->stopping)
		return r;
	return race.result == -EAGAIN ? fail(&batch->call, -EAGAIN, "%s", batch->upload_call.why)
				      : PAYLOAD_LATE;
}

/* If the sandbox refuses the payload, as on a full disk, the script still runs: the steps before
 * the first that needs it may be the ones that make room. */
static int ensure_payload(struct run *run)
{
	struct batch *batch = run->batch;

	if (!batch->payload.length || batch->pieces || batch->upload_result)
		return 0;

	int r = payload_upload(&run->retry, batch->files, &batch->payload, NULL, &batch->pieces);
	if (r == -EHOSTUNREACH || r == -ECANCELED)
		return r;
	batch->upload_result = r;
	memcpy(batch->upload_call.why, batch->call.why, sizeof(batch->call.why));
	return 0;
}

/* The spool has been wiped, as by a restart of the sandbox, and with it all proof of what ran. */
static int replace_receipt(struct run *run)
{
	struct batch *batch = run->batch;

	for (size_t i = 0; run->may_have_run && batch->step_count > 1 && i < batch->change_count;
	     i++)
		if (!batch->changes[i]->repeatable)
			return fail(&batch->call, -EIO,
				    "the sandbox was restarted, and cannot tell whether the change "
				    "was made");
	run->receipt = run->may_have_run ? "redo" : "new";
	return 0;
}

int batch_run(struct batch *batch)
{
	struct files *files = batch->files;
	struct run run = {
		.batch = batch,
		.retry = retry_begin(&batch->call, files->envd->link),
		.receipt = files->queue.has_receipt ? "expected" : "new",
	};

	batch_compose(batch);
	size_t length = batch->payload.length;
	int r = length && length <= files->upload_pace.size ? race_payload(&run) : PAYLOAD_LATE;

	for (unsigned rounds = 0; r > 0 || retry_again(&run.retry, &r);) {
		if (r > 0 && ++rounds > MOST_LOSSES)
			return fail(&batch->call, -EIO, "the sandbox keeps losing %s",
				    files->control_directory);
		r = r == RECEIPT_LOST ? replace_receipt(&run) : 0;
		r = r ?: ensure_payload(&run) ?: attempt(&run, batch->pieces, false);
	}
	files->queue.has_receipt |= r == ANSWERED;
	return r;
}
