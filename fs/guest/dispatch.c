#include "dispatch.h"

#include "commands/commands.h"
#include "files/files.h"
#include "ports/ports.h"

struct dispatch {
	struct guest_commands commands;
	const struct premises *premises;
	struct guest_files *files;
	struct guest_ports *ports;
};

struct dispatch *dispatch_new(const struct premises *premises)
{
	struct dispatch *dispatch = NEW(struct dispatch);

	dispatch->premises = premises;
	dispatch->files = guest_files_new(premises);
	dispatch->ports = guest_ports_new();
	dispatch->commands.premises = premises;
	return dispatch;
}

void dispatch_free(struct dispatch *dispatch)
{
	guest_ports_free(dispatch->ports);
	guest_files_free(dispatch->files);
	free(dispatch);
}

int dispatch_serve(struct dispatch *dispatch, enum request_kind kind, struct errand *errand)
{
	switch (kind) {
	case REQUEST_PORTS_BEGIN:
		return serve_ports_begin(dispatch->ports, errand);
	case REQUEST_PORTS_SEND:
		return serve_ports_send(dispatch->ports, errand);
	case REQUEST_PORTS_FOLLOW:
		return serve_ports_follow(dispatch->ports, errand);
	case REQUEST_COMMAND_START ... REQUEST_COMMAND_RESIZE:
		return guest_commands_serve(&dispatch->commands, kind, errand);
	default:
		return guest_files_serve(dispatch->files, kind, errand);
	}
}

bool dispatch_tick(struct dispatch *dispatch, double silence)
{
	bool needed = guest_files_tick(dispatch->files, silence);

	needed |= guest_ports_tick(dispatch->ports);
	return needed;
}

void dispatch_goodbye(struct dispatch *dispatch)
{
	guest_files_goodbye(dispatch->files);
}
