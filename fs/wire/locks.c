#include <e2bfs/wire/locks.h>

static void wire_lock_range(struct wire *wire, struct lock_range *range)
{
	WIRE_NUMBER(wire, range->strength, STRENGTHS - 1);
	wire_offset(wire, &range->first);
	wire_offset(wire, &range->last);
	wire_require(wire, range->first <= range->last);
}

void wire_lock_request(struct wire *wire, struct lock_request *request)
{
	wire_file_ref(wire, &request->file);
	wire_u64(wire, &request->holder);
	wire_u64(wire, &request->era);
	wire_bool(wire, &request->is_flock);
	WIRE_NUMBER(wire, request->manner, MANNERS - 1);
	wire_lock_range(wire, &request->range);
	wire_require(wire, request->range.strength != STRENGTH_NONE &&
				   !(request->is_flock && request->manner == MANNER_TEST));
}

void wire_lock_reply(struct wire *wire, struct lock_reply *reply)
{
	wire_u64(wire, &reply->era);
	wire_lock_range(wire, &reply->obstacle);
	wire_sighting(wire, &reply->sighting);
	wire_require(wire, reply->era);
}

void wire_unlock(struct wire *wire, struct unlock *unlock)
{
	wire_u64(wire, &unlock->holder);
	wire_bool(wire, &unlock->ends);
	wire_lock_range(wire, &unlock->range);
}
