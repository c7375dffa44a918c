#include <e2bfs/wire/commands.h>

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include <e2bfs/wire/mail.h>

/* Two of them can be added. */
#define LARGEST_OFFSET (INT64_MAX / 2)
#define BLANKS " \t\r\n"

const char *command_log_file(enum command_log_name log)
{
	return log == COMMAND_STDOUT ? "stdout" : "stderr";
}

/* 0 if there is none. */
static uint16_t next_dimension(const char **text)
{
	const char *digits = *text + strspn(*text, BLANKS);
	unsigned long value = strtoul(digits, NULL, 10);

	*text = digits + strspn(digits, "0123456789");
	return *text > digits && value <= UINT16_MAX ? value : 0;
}

bool terminal_size_parse(const char *text, struct terminal_size *out)
{
	uint16_t columns = next_dimension(&text), rows = next_dimension(&text);

	if (!columns || !rows || text[strspn(text, BLANKS)])
		return false;
	*out = (struct terminal_size){ columns, rows };
	return true;
}

static void wire_id(struct wire *wire, uint64_t *id)
{
	wire_u64(wire, id);
	wire_require(wire, *id);
}

static void wire_job_name(struct wire *wire, const char **name)
{
	wire_name(wire, name);
	wire_require(wire, **name);
}

static void wire_terminal_size(struct wire *wire, struct terminal_size *size)
{
	WIRE_NUMBER(wire, size->columns, UINT16_MAX);
	WIRE_NUMBER(wire, size->rows, UINT16_MAX);
}

static void wire_command_state(struct wire *wire, struct command_state *state)
{
	const char *problem = state->problem;

	wire_id(wire, &state->run);
	WIRE_NUMBER(wire, state->phase, COMMAND_DELETED);
	WIRE_NUMBER(wire, state->exit_code, UINT8_MAX);
	wire_text(wire, &problem, sizeof(state->problem) - 1);
	if (!wire->out)
		snprintf(state->problem, sizeof(state->problem), "%s", problem);
	WIRE_NUMBER(wire, state->session, INT32_MAX);
	wire_bool(wire, &state->lingers);
	wire_terminal_size(wire, &state->terminal);
	for (size_t i = 0; i < COMMAND_LOGS; i++)
		WIRE_NUMBER(wire, state->sizes[i], LARGEST_OFFSET);
}

void wire_command_report(struct wire *wire, struct command_report *report)
{
	wire_command_state(wire, &report->state);
	for (size_t i = 0; i < COMMAND_LOGS; i++) {
		wire_bytes(wire, &report->tails[i], LONGEST_FRAME);
		wire_require(wire, report->tails[i].length <= report->state.sizes[i]);
	}
}

void wire_command_start(struct wire *wire, struct command_start *start)
{
	wire_job_name(wire, &start->name);
	wire_id(wire, &start->run);
	wire_u64(wire, &start->input);
	wire_terminal_size(wire, &start->terminal);
	WIRE_NUMBER(wire, start->slot, START_SLOTS - 1);
	wire_id(wire, &start->number);
}

void wire_command_interest(struct wire *wire, struct command_interest *interest)
{
	wire_id(wire, &interest->run);
	wire_bool(wire, &interest->expected);
	for (size_t i = 0; i < COMMAND_LOGS; i++)
		WIRE_NUMBER(wire, interest->offsets[i], LARGEST_OFFSET);
}

void wire_command_entry(struct wire *wire, struct command_entry *entry)
{
	wire_job_name(wire, &entry->name);
	wire_command_state(wire, &entry->state);
}

void wire_command_removal(struct wire *wire, struct command_removal *removal)
{
	wire_job_name(wire, &removal->name);
	wire_u64(wire, &removal->run);
}

void wire_command_signal(struct wire *wire, struct command_signal *signal)
{
	wire_id(wire, &signal->run);
	wire_u64(wire, &signal->receipt);
	WIRE_NUMBER(wire, signal->number, NSIG - 1);
}

void wire_command_input(struct wire *wire, struct command_input *input)
{
	wire_id(wire, &input->input);
	WIRE_NUMBER(wire, input->offset, LARGEST_OFFSET);
	wire_u64(wire, &input->run);
	wire_bool(wire, &input->last);
}

void wire_command_read(struct wire *wire, struct command_read *read)
{
	wire_id(wire, &read->run);
	WIRE_NUMBER(wire, read->log, COMMAND_LOGS - 1);
	WIRE_NUMBER(wire, read->offset, INT64_MAX - LONGEST_LOG_READ);
	WIRE_NUMBER(wire, read->length, LONGEST_LOG_READ);
}

void wire_command_keys(struct wire *wire, struct command_keys *keys)
{
	wire_id(wire, &keys->run);
	wire_id(wire, &keys->typist);
	WIRE_NUMBER(wire, keys->offset, LARGEST_OFFSET);
	wire_bytes(wire, &keys->bytes, MOST_KEYS);
}

void wire_command_resize(struct wire *wire, struct command_resize *resize)
{
	wire_id(wire, &resize->run);
	wire_terminal_size(wire, &resize->size);
}
