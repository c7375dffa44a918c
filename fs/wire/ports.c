#include <e2bfs/wire/ports.h>

void wire_trunk_head(struct wire *wire, struct trunk_head *head)
{
	wire_u64(wire, &head->token);
	wire_u64(wire, &head->received);
	wire_u64(wire, &head->number);
}

void wire_record(struct wire *wire, struct record *record)
{
	WIRE_NUMBER(wire, record->type, RECORD_DEAF);
	wire_u64(wire, &record->connection);
	switch (record->type) {
	case RECORD_OPEN:
		WIRE_NUMBER(wire, record->port, UINT16_MAX);
		break;
	case RECORD_DATA:
		wire_bytes(wire, &record->data, LONGEST_BATCH);
		break;
	case RECORD_CREDIT:
	case RECORD_YIELD:
		WIRE_NUMBER(wire, record->count, LARGEST_WINDOW);
		break;
	case RECORD_END:
		wire_errno(wire, &record->error);
		break;
	case RECORD_CLOSE:
	case RECORD_DEAF:
		break;
	}
}

void record_add(struct buf *batch, struct record record)
{
	wire_record(WIRE_WRITER(batch), &record);
}
