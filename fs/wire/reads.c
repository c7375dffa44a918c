#include <e2bfs/wire/reads.h>

void wire_read_item(struct wire *wire, struct read_item *item)
{
	wire_file_ref(wire, &item->file);
	WIRE_NUMBER(wire, item->binding, BIND_NAME_OR_SAME);
	wire_extent(wire, &item->extent);
	wire_fingerprint(wire, &item->known);
	wire_require(wire, item->extent.length <= LONGEST_READ);
}

void wire_read_result(struct wire *wire, struct read_result *result)
{
	wire_errno(wire, &result->error);
	if (result->error)
		return;
	wire_sighting(wire, &result->sighting);
	wire_fingerprint(wire, &result->fingerprint);
	wire_bool(wire, &result->known_holds);
	WIRE_NUMBER(wire, result->length, LONGEST_READ);
	wire_require(wire, result->sighting.stamp && S_ISREG(result->sighting.status.mode));
}

void wire_seek(struct wire *wire, struct seek *seek)
{
	wire_file_ref(wire, &seek->file);
	wire_offset(wire, &seek->offset);
	wire_bool(wire, &seek->for_hole);
}
