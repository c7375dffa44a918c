/* What is said about commands, in both directions: whatever a reader accepts is within its bounds,
 * and is written as something that reads the same. */
#include "fuzz.h"

#include <signal.h>
#include <string.h>

#include <e2bfs/wire/commands.h>

/* Reads a message, and runs the check on it. */
#define TRY(type, bytes, size, check)                                                              \
	do {                                                                                       \
		struct type message = { 0 }, again = { 0 };                                        \
		struct wire reader = wire_reader(bytes, size);                                     \
		AUTO_BUF first = { 0 };                                                            \
		AUTO_BUF second = { 0 };                                                           \
		wire_##type(&reader, &message);                                                    \
		if (reader.broken)                                                                 \
			break;                                                                     \
		expect(check);                                                                     \
		wire_##type(WIRE_WRITER(&first), &message);                                        \
		reader = wire_reader(first.data, first.length);                                    \
		wire_##type(&reader, &again);                                                      \
		wire_##type(WIRE_WRITER(&second), &again);                                         \
		expect(wire_is_done(&reader) && first.length == second.length &&                   \
		       memcmp(first.data, second.data, first.length) == 0);                        \
	} while (0)

static bool is_name(const char *name)
{
	return *name && !strchr(name, '/') && strcmp(name, "..") != 0;
}

static bool is_state(const struct command_state *state)
{
	return state->run && state->exit_code >= 0 && state->exit_code <= UINT8_MAX &&
	       state->session >= 0 && state->sizes[0] + state->sizes[1] <= INT64_MAX;
}

static bool is_report(const struct command_report *report)
{
	return is_state(&report->state) && report->tails[0].length <= report->state.sizes[0] &&
	       report->tails[1].length <= report->state.sizes[1];
}

static void try_replies(const uint8_t *data, size_t size)
{
	TRY(command_report, data, size, is_report(&message));
	TRY(command_entry, data, size, is_name(message.name) && is_state(&message.state));
}

static void try_control(const uint8_t *data, size_t size)
{
	TRY(command_start, data, size, is_name(message.name) && message.slot < START_SLOTS);
	TRY(command_removal, data, size, is_name(message.name));
	TRY(command_signal, data, size, message.number >= 0 && message.number < NSIG);
}

static void try_streams(const uint8_t *data, size_t size)
{
	TRY(command_interest, data, size, message.offsets[0] + message.offsets[1] <= INT64_MAX);
	TRY(command_input, data, size, message.input && message.offset <= INT64_MAX / 2);
}

static void try_terminals(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xstrndup(size ? (const char *)data : "", size);
	struct terminal_size terminal;

	TRY(command_keys, data, size, message.typist && message.bytes.length <= MOST_KEYS);
	TRY(command_resize, data, size, message.run);
	expect(!terminal_size_parse(text, &terminal) || (terminal.columns && terminal.rows));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	try_replies(data, size);
	try_control(data, size);
	try_streams(data, size);
	try_terminals(data, size);
	return 0;
}
