/* One run of guest/command_follow.sh. */
#include "command_private.h"

#include <e2bfs/base/thread.h>

/* A follower ends by itself after this long, which bounds what a crash of e2bfs leaves running. */
#define LIFETIME_SECONDS 20
#define KEEPALIVE_SECONDS 3
#define FAREWELL_SECONDS 2.0

/* A stream carries a tenth of what a GET does. It is left when there is this much to catch up with,
 * or when this much has come within the burst's time. */
#define BACKLOG (1L << 20)
#define BURST_SECONDS 0.1

#define HEADER_LIMIT 4096
#define EXIT_CODE_BASE 64
#define EXIT_CODE_COUNT 60
/* What a callback leaves the stream with. */
#define TOO_FAST (-EOVERFLOW)

extern const char guest_command_start_sh[], guest_command_follow_sh[];

struct session {
	struct retry *retry;
	struct command_follower *follower;
	uint32_t pid;
	/* What comes before each log: the state on stdout, and any complaint on stderr. */
	struct buf headers[COMMAND_LOGS];
	bool past_header[COMMAND_LOGS];
	double burst_start;
	size_t burst;
};

static int on_started(void *context, uint32_t pid)
{
	((struct session *)context)->pid = pid;
	return 0;
}

static int end_header_field(struct session *session, enum process_output which)
{
	struct command_follower *follower = session->follower;
	struct fields fields = fields_of(&session->headers[which]);

	if (which == PROCESS_STDERR) {
		session->past_header[which] = true;
		return 0;
	}

	int r = command_parse_state(&fields, &follower->last);
	if (r < 0)
		return fail(session->retry->call, r,
			    "the command's record in the sandbox is damaged");
	if (r > 0) {
		session->past_header[which] = true;
		follower->last.name = NULL;
		follower->state(follower->context, &follower->last);
	}
	return 0;
}

static bool is_too_fast(struct session *session, size_t length)
{
	double now = monotonic_now();

	if (now - session->burst_start > BURST_SECONDS) {
		session->burst_start = now;
		session->burst = 0;
	}
	session->burst += length;
	return session->burst > BACKLOG;
}

static int on_output(void *context, enum process_output which, const char *bytes, size_t length)
{
	struct session *session = context;
	struct command_follower *follower = session->follower;

	for (; length && !session->past_header[which]; bytes++, length--) {
		if (session->headers[which].length == HEADER_LIMIT)
			return fail(session->retry->call, -EPROTO,
				    "the sandbox does not say what state the command is in");
		buf_putc(&session->headers[which], *bytes);

		int r = *bytes ? 0 : end_header_field(session, which);
		if (r < 0)
			return r;
	}
	if (length == 0)
		return 0;

	int r = follower->output(follower->context, which, bytes, length);
	return r == 0 && is_too_fast(session, length) ? TOO_FAST : r;
}

static void add_start(struct buf *script, const struct spool *spool,
		      const struct command_follower *follower)
{
	const struct command_start *start = follower->start;
	const char *directory = spool->guest->spool;
	AUTO_FREE char *upload = xasprintf(UPLOAD_FORMAT, start->upload);
	AUTO_FREE char *input = xasprintf("%s/inputs/" ID_FORMAT, directory, start->input);

	buf_puts(script, guest_command_start_sh);
	script_call(script, "start_command", directory, start->name, SCRIPT_ID(follower->run),
		    upload, start->input ? input : "", NULL);
	buf_puts(script, "(($? == 0)) || exit 1\n");
}

static void write_script(struct buf *script, const struct spool *spool,
			 const struct command_follower *follower)
{
	const char *copier = !spool->guest->gnu_tools    ? "copy_portably"
			     : follower->may_use_inotify ? "copy_by_inotify"
							 : "copy_by_polling";

	command_script_begin(script, guest_command_follow_sh);
	if (follower->start)
		add_start(script, spool, follower);
	script_call(script, "follow_command", spool->guest->spool, SCRIPT_ID(follower->run),
		    SCRIPT_NUMBER(follower->offsets[PROCESS_STDOUT]),
		    SCRIPT_NUMBER(follower->offsets[PROCESS_STDERR]), copier,
		    SCRIPT_NUMBER(LIFETIME_SECONDS), SCRIPT_NUMBER(BACKLOG), NULL);
}

/* Tried once, and whatever became of the call: the script's lifetime is the safety net. */
static void dismiss(const struct spool *spool, uint32_t pid)
{
	struct call call = { .patience = FAREWELL_SECONDS };
	struct retry retry = retry_begin(&call, spool->envd->link);

	process_signal(&retry, spool->envd, pid, false);
}

static int conclude(struct session *session, const struct process_stream *stream)
{
	struct command_state *last = &session->follower->last;
	int code = stream->exit_code - EXIT_CODE_BASE;

	if (!session->past_header[PROCESS_STDOUT] && stream->exit_code > 128)
		return fail(session->retry->call, -EAGAIN, "a script was killed in the sandbox");
	if (!session->past_header[PROCESS_STDOUT])
		return script_failure(session->retry->call,
				      buf_text(&session->headers[PROCESS_STDERR]));
	if (last->phase == COMMAND_RUNNING && code >= 0 && code < EXIT_CODE_COUNT) {
		last->phase = COMMAND_EXITED;
		last->exit_code = code;
	}
	return 0;
}

int command_follow(struct retry *retry, const struct spool *spool,
		   struct command_follower *follower)
{
	struct session session = { .retry = retry, .follower = follower };
	struct process_stream stream = {
		.started = on_started,
		.output = on_output,
		.context = &session,
		.keepalive = KEEPALIVE_SECONDS,
		/* For one that a dead connection holds up. A start must never be cut short. */
		.lifetime = follower->start ? 0 : 2 * LIFETIME_SECONDS,
	};
	AUTO_BUF script = { 0 };

	write_script(&script, spool, follower);
	int r = script_stream(retry, spool->envd, &script, &stream);
	bool described = session.past_header[PROCESS_STDOUT];

	if (r == 0)
		r = conclude(&session, &stream);
	else if (r == -ETIME)
		r = described ? 0 : fail(retry->call, -EAGAIN, "the sandbox is too busy to answer");
	else if (described || (session.pid && !follower->start))
		dismiss(spool, session.pid);
	if (r == TOO_FAST)
		r = described ? 0 : -EAGAIN;

	for (size_t i = 0; i < COMMAND_LOGS; i++)
		buf_free(&session.headers[i]);
	return r;
}
