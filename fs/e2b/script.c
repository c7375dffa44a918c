#include <e2bfs/e2b/script.h>

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>

#define NOISE_LIMIT (1UL << 20)
#define KEPT_COMPLAINT 8192UL
#define FUNCTION_OPENING "() {\n"

extern const char guest_common_sh[];

/* Opens both outputs. Its first byte occurs nowhere else in it, which keeps the search simple. */
static const char opening[] = "\001" SCRIPT_MARK "\002";

void script_begin(struct buf *script, const char *library)
{
	buf_puts(script, guest_common_sh);
	buf_puts(script, "printf '\\1" SCRIPT_MARK "\\2'; printf '\\1" SCRIPT_MARK "\\2' >&2\n");
	buf_puts(script, library);
}

/* The start of the first function's definition from `text` on, or else the end. */
static const char *next_function(const char *text)
{
	const char *start = strstr(text, FUNCTION_OPENING);
	if (!start)
		return strchr(text, '\0');

	while (start > text && start[-1] != '\n')
		start--;
	return start;
}

static bool is_needed(const char *function, const char *script, const char *calls)
{
	AUTO_FREE char *name = xstrndup(function, strcspn(function, "("));
	AUTO_FREE char *definition = xasprintf("\n%s" FUNCTION_OPENING, name);

	return (strstr(calls, name) || strstr(script, name)) && !strstr(script, definition);
}

void script_add_needed(struct buf *script, const char *library, const char *calls)
{
	size_t length;

	do {
		length = script->length;
		for (const char *function = library, *end; *function; function = end) {
			end = next_function(strchr(function, '\n') + 1);
			if (is_needed(function, buf_text(script), calls))
				buf_add(script, function, end - function);
		}
	} while (script->length > length);
}

void script_call(struct buf *script, const char *function, ...)
{
	va_list arguments;

	buf_puts(script, function);
	va_start(arguments, function);
	for (const char *word; (word = va_arg(arguments, const char *));) {
		buf_putc(script, ' ');
		buf_add_shell_word(script, word);
	}
	va_end(arguments);
	buf_putc(script, '\n');
}

const char *script_format_number(char text[static 24], int64_t value)
{
	snprintf(text, 24, "%" PRId64, value);
	return text;
}

struct noise_filter {
	struct call *call;
	struct process_stream *stream;
	size_t matched[2]; /* How much of the opening each output has shown. */
	size_t noise;
};

static int pass_start(void *context, uint32_t pid)
{
	struct process_stream *stream = ((struct noise_filter *)context)->stream;

	return stream->started ? stream->started(stream->context, pid) : 0;
}

static int pass_output(void *context, enum process_output which, const char *bytes, size_t length)
{
	struct noise_filter *filter = context;
	struct process_stream *stream = filter->stream;
	size_t *matched = &filter->matched[which];

	for (; length && opening[*matched]; bytes++, length--, filter->noise++)
		*matched = *bytes == opening[*matched] ? *matched + 1 : *bytes == opening[0];
	if (filter->noise > NOISE_LIMIT)
		return fail(filter->call, -EMSGSIZE,
			    "the sandbox's shell prints over %lu MiB before it runs a script",
			    NOISE_LIMIT >> 20);
	return length && stream->output ? stream->output(stream->context, which, bytes, length) : 0;
}

int script_stream(struct retry *retry, struct envd *envd, const struct buf *script,
		  struct process_stream *stream)
{
	struct noise_filter filter = { .call = retry->call, .stream = stream };
	struct process_stream filtered = *stream;

	if (script->length > SCRIPT_SIZE_LIMIT)
		return fail(retry->call, -E2BIG, "a script for the sandbox passes %lu KiB",
			    SCRIPT_SIZE_LIMIT >> 10);

	filtered.started = pass_start;
	filtered.output = pass_output;
	filtered.context = &filter;
	envd->scripts_run++;
	int r = process_start(retry, envd, script->data, &filtered);
	stream->exit_code = filtered.exit_code;
	stream->signalled = filtered.signalled;

	if (r == 0 && !stream->signalled && opening[filter.matched[PROCESS_STDOUT]])
		return fail(retry->call, -EIO,
			    "the sandbox cannot run /bin/bash (exit code %d), which e2bfs needs",
			    stream->exit_code);
	return r;
}

struct collector {
	struct retry *retry;
	struct buf *output;
	size_t limit, complaint_total;
	struct buf complaint; /* The end of stderr. */
};

static int collect(void *context, enum process_output which, const char *bytes, size_t length)
{
	struct collector *collector = context;
	struct buf *complaint = &collector->complaint;

	if (which == PROCESS_STDERR) {
		collector->complaint_total += length;
		buf_add(complaint, bytes, length);
		buf_consume(complaint, complaint->length - MIN(complaint->length, KEPT_COMPLAINT));
	} else {
		buf_add(collector->output, bytes, length);
	}
	if (collector->output->length > collector->limit ||
	    collector->complaint_total > collector->limit + NOISE_LIMIT)
		return fail(collector->retry->call, -EMSGSIZE,
			    "a reply from the sandbox passes its limit of %zu KiB",
			    collector->limit >> 10);
	return 0;
}

int script_try(struct retry *retry, struct envd *envd, const struct buf *script, struct buf *output,
	       size_t limit)
{
	struct collector collector = { .retry = retry, .output = output, .limit = limit };
	struct process_stream stream = { .output = collect, .context = &collector };

	buf_truncate(output, 0);
	int r = script_stream(retry, envd, script, &stream);
	AUTO_FREE char *complaint = buf_take(&collector.complaint);

	if (r < 0)
		return r;
	/* Some servers report a signal only as a shell would. */
	if (stream.signalled || stream.exit_code > 128)
		return fail(retry->call, -EAGAIN, "a script was killed in the sandbox");
	return stream.exit_code ? script_failure(retry->call, complaint) : 0;
}

int script_run(struct call *call, struct envd *envd, const struct buf *script, struct buf *output,
	       size_t limit)
{
	struct retry retry = retry_begin(call, envd->link);
	int r;

	do
		r = script_try(&retry, envd, script, output, limit);
	while (retry_again(&retry, &r));
	return r;
}

int script_failure(struct call *call, const char *message)
{
	size_t length = strlen(message);

	while (length && message[length - 1] == '\n')
		length--;

	AUTO_FREE char *text = xstrndup(message, length);
	const char *newline = strrchr(text, '\n');
	const char *line = newline ? newline + 1 : text;

	return fail(call, envd_error_in(line), "%s",
		    *line ? line : "a script failed in the sandbox");
}
