#include <e2bfs/jobs/cell_output.h>

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/json_lines.h>

#define MOST_FORMATS 64 /* Of one result. */
#define EXTENSION_SIZE 64

/* The members of a line that are short enough to hold. */
enum word {
	TYPE,
	NAME,
	VALUE,
	TRACEBACK,
	WORD_COUNT
};

/* A member that may become a file. It waits in the results' log until its line's type is sure. */
struct payload {
	char extension[EXTENSION_SIZE];
	uint64_t offset, size;
};

struct cell_output {
	struct chunk_log *out, *err;
	struct cell_results *results;
	struct json_lines decoder;
	struct call *call;
	unsigned result_count;
	struct buf error;
	bool ended;

	/* The line so far. */
	struct buf words[WORD_COUNT];
	struct payload payloads[MOST_FORMATS];
	size_t payload_count;

	/* Where the member goes: to a word, to a log, or nowhere. */
	struct buf *word;
	struct chunk_log *log;
	struct payload *payload;
	bool base64, may_be_null;
	struct buf digits, decoded;
};

static const struct {
	const char *key, *extension;
	bool base64;
} formats[] = {
	{ "text", "txt" },      { "html", "html" },      { "markdown", "md" },
	{ "svg", "svg" },       { "png", "png", true },  { "jpeg", "jpeg", true },
	{ "pdf", "pdf", true }, { "latex", "tex" },      { "json", "json" },
	{ "javascript", "js" }, { "data", "data.json" }, { "chart", "chart.json" },
};

static bool has_type(const struct cell_output *output, const char *type)
{
	return streq(buf_text(&output->words[TYPE]), type);
}

/* NULL unless the line is known to be one of printed text. */
static struct chunk_log *printed_to(const struct cell_output *output)
{
	return has_type(output, "stdout")   ? output->out
	       : has_type(output, "stderr") ? output->err
					    : NULL;
}

/* image/gif is "gif", and application/geo+json "geo.json". */
static void name_after_subtype(char extension[static EXTENSION_SIZE], const char *mime_type)
{
	const char *slash = strchr(mime_type, '/');

	snprintf(extension, EXTENSION_SIZE, "%s", slash && slash[1] ? slash + 1 : "bin");
	for (char *c = extension; *c; c++)
		if (!isascii(*c) || !(isalnum(*c) || strchr(".-", *c)))
			*c = *c == '+' ? '.' : '_';
}

static bool is_sent_as_base64(const char *mime_type)
{
	return (starts_with(mime_type, "image/") || starts_with(mime_type, "audio/") ||
		starts_with(mime_type, "video/")) &&
	       !ends_with(mime_type, "+xml");
}

static void begin_payload(struct cell_output *output, const struct json_member *member)
{
	struct payload *payload = &output->payloads[output->payload_count];
	size_t i = 0;

	while (i < COUNT_OF(formats) && !streq(formats[i].key, member->key))
		i++;
	if (output->payload_count == MOST_FORMATS || (!member->inner && i == COUNT_OF(formats)))
		return;

	if (member->inner)
		name_after_subtype(payload->extension, member->key);
	else
		snprintf(payload->extension, EXTENSION_SIZE, "%s", formats[i].extension);
	output->base64 = member->is_string &&
			 (member->inner ? is_sent_as_base64(member->key) : formats[i].base64);
	output->log = cell_results_log(output->results);
	output->payload = payload;
	output->may_be_null = !member->is_string;
	payload->offset = chunk_log_size(output->log);
}

static int begin_member(void *context, const struct json_member *member)
{
	static const char *const words[] = { "type", "name", "value", "traceback" };
	struct cell_output *output = context;

	for (size_t i = 0; i < WORD_COUNT; i++)
		if (!member->inner && member->is_string && streq(member->key, words[i])) {
			output->word = &output->words[i];
			buf_truncate(output->word, 0);
			return 0;
		}

	if (!member->inner && member->is_string && streq(member->key, "text"))
		output->log = printed_to(output);
	if (!output->log && (has_type(output, "result") || has_type(output, "")))
		begin_payload(output, member);
	return 0;
}

/* Decodes all whole groups of digits, or at the end all that is left. */
static int flush_digits(struct cell_output *output, bool last)
{
	size_t length = output->digits.length;

	length -= last && length % 4 != 1 ? 0 : length % 4;
	buf_truncate(&output->decoded, 0);
	if (!buf_add_unbase64(&output->decoded, buf_text(&output->digits), length))
		return fail(output->call, -EPROTO, "an image in the reply is not base64");
	buf_consume(&output->digits, last ? output->digits.length : length);
	return chunk_log_append(output->call, output->log, output->decoded.data,
				output->decoded.length);
}

static int take_base64(struct cell_output *output, const char *bytes, size_t length)
{
	char *digit = buf_reserve(&output->digits, length);

	for (size_t i = 0; i < length; i++) {
		*digit = bytes[i];
		digit += bytes[i] > ' ' && bytes[i] != '=';
	}
	buf_truncate(&output->digits, digit - output->digits.data);
	return flush_digits(output, false);
}

static int take_piece(void *context, const char *bytes, size_t length)
{
	struct cell_output *output = context;

	/* A format that is null is one that the result lacks. */
	if (output->may_be_null && *bytes == 'n') {
		output->log = NULL;
		output->payload = NULL;
	}
	output->may_be_null = false;

	if (output->word)
		buf_add(output->word, bytes,
			MIN(length, CELL_ERROR_PART_LIMIT - output->word->length));
	if (!output->log)
		return 0;
	if (output->base64)
		return take_base64(output, bytes, length);
	return chunk_log_append(output->call, output->log, bytes, length);
}

static int end_member(void *context)
{
	struct cell_output *output = context;
	int r = output->base64 ? flush_digits(output, true) : 0;

	if (output->payload) {
		output->payload->size = chunk_log_size(output->log) - output->payload->offset;
		output->payload_count++;
	}
	output->word = NULL;
	output->log = NULL;
	output->payload = NULL;
	output->base64 = output->may_be_null = false;
	return r;
}

static int publish_result(struct cell_output *output)
{
	int r = 0;

	output->result_count++;
	for (size_t i = 0; r == 0 && i < output->payload_count; i++) {
		const struct payload *payload = &output->payloads[i];
		AUTO_FREE char *name = xasprintf("%u.%s", output->result_count, payload->extension);
		r = cell_results_publish(
			output->call, output->results,
			(struct result_file){ name, payload->offset, payload->size });
	}
	return r;
}

/* For text that came before its type. */
static int print_payload(struct cell_output *output, const struct payload *payload)
{
	char buffer[16384];
	int r = 0;

	for (uint64_t done = 0; r == 0 && done < payload->size; done += sizeof(buffer)) {
		ssize_t length = chunk_log_read(output->call, cell_results_log(output->results),
						buffer, MIN(sizeof(buffer), payload->size - done),
						payload->offset + done);
		if (length < 0)
			r = (int)length;
		else
			r = chunk_log_append(output->call, printed_to(output), buffer, length);
	}
	return r;
}

/* Keeps lines and tabs, and leaves out the sequences with which Jupyter colours a traceback. */
static void add_plain(struct buf *plain, const struct buf *text)
{
	const char *at = buf_text(text), *end = at + text->length;

	while (at < end) {
		size_t length = strcspn(at, "\033\n\t");
		if (starts_with(at, "\033[")) {
			at += 2 + strspn(at + 2, "0123456789;:");
			at += at < end;
		} else if (*at == '\n' || *at == '\t') {
			buf_putc(plain, *at++);
		} else {
			buf_add_printable(plain, at, length ?: 1);
			at += length ?: 1;
		}
	}
}

static void end_text_line(struct buf *text)
{
	if (!ends_with(buf_text(text), "\n"))
		buf_putc(text, '\n');
}

static void add_error(struct cell_output *output)
{
	struct buf *error = &output->error;

	if (error->length >= CELL_ERROR_LIMIT)
		return;
	add_plain(error, &output->words[NAME]);
	buf_puts(error, output->words[VALUE].length ? ": " : "");
	add_plain(error, &output->words[VALUE]);
	end_text_line(error);
	add_plain(error, &output->words[TRACEBACK]);
	end_text_line(error);
}

static int end_line(void *context)
{
	struct cell_output *output = context;
	int r = has_type(output, "result") ? publish_result(output) : 0;

	for (size_t i = 0; r == 0 && printed_to(output) && i < output->payload_count; i++)
		if (streq(output->payloads[i].extension, "txt"))
			r = print_payload(output, &output->payloads[i]);
	if (has_type(output, "error"))
		add_error(output);
	output->ended |= has_type(output, "end_of_execution");

	for (size_t i = 0; i < WORD_COUNT; i++)
		buf_truncate(&output->words[i], 0);
	output->payload_count = 0;
	return r;
}

struct cell_output *cell_output_new(struct chunk_log *out, struct chunk_log *err,
				    struct cell_results *results)
{
	static const struct json_lines_events events = {
		.begin_member = begin_member,
		.piece = take_piece,
		.end_member = end_member,
		.end_object = end_line,
	};
	struct cell_output *output = NEW(struct cell_output);

	output->out = out;
	output->err = err;
	output->results = results;
	output->decoder =
		(struct json_lines){ .events = &events, .context = output, .open_key = "extra" };
	return output;
}

void cell_output_free(struct cell_output *output)
{
	if (!output)
		return;

	json_lines_free(&output->decoder);
	for (size_t i = 0; i < WORD_COUNT; i++)
		buf_free(&output->words[i]);
	buf_free(&output->digits);
	buf_free(&output->decoded);
	buf_free(&output->error);
	free(output);
}

int cell_output_decode(struct call *call, struct cell_output *output, const char *bytes,
		       size_t length)
{
	output->call = call;
	return json_lines_decode(call, &output->decoder, bytes, length);
}

bool cell_output_has_ended(const struct cell_output *output)
{
	return output->ended;
}

const char *cell_output_error(const struct cell_output *output)
{
	return output->error.data;
}
