#include <e2bfs/wire/events.h>

void wire_bookmark(struct wire *wire, struct bookmark *bookmark)
{
	wire_u64(wire, &bookmark->journal);
	wire_u64(wire, &bookmark->next);
}

static void wire_spot(struct wire *wire, struct spot *spot)
{
	wire_file_id(wire, &spot->directory);
	wire_name(wire, &spot->name);
	wire_u64(wire, &spot->stamp);
	wire_sighting(wire, &spot->file);
	wire_sighting(wire, &spot->parent);
	wire_require(wire, !spot->parent.stamp ||
				   (S_ISDIR(spot->parent.status.mode) &&
				    file_id_equal(&spot->parent.status.id, &spot->directory)));
}

void wire_event(struct wire *wire, struct event *event)
{
	WIRE_NUMBER(wire, event->kind, EVENT_KINDS - 1);
	WIRE_NUMBER(wire, event->marks, ALL_MARKS);
	wire_spot(wire, &event->at);
	if (event->kind == EVENT_MOVE)
		wire_spot(wire, &event->from);
}

void wire_watch_request(struct wire *wire, struct watch_request *request)
{
	wire_u64(wire, &request->number);
	wire_path(wire, &request->path);
	wire_bookmark(wire, &request->bookmark);
}

void wire_path_event(struct wire *wire, struct path_event *event)
{
	WIRE_NUMBER(wire, event->kind, EVENT_KINDS - 1);
	WIRE_NUMBER(wire, event->marks, ALL_MARKS);
	wire_text(wire, &event->path, LONGEST_EVENT_PATH);
	if (event->kind == EVENT_MOVE)
		wire_text(wire, &event->from, LONGEST_EVENT_PATH);
}
