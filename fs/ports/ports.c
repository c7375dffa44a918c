#include <e2bfs/ports/ports.h>

#include <e2bfs/base/text.h>
#include <e2bfs/item/synthetic.h>

#include "connections.h"

struct ports {
	struct mount *mount;
	struct sandbox *sandbox;
	struct connections *connections;
	atomic_uint references;
};

/* Every lookup makes another. The kernel lets one write at a time into an inode, so a connection
 * that has stalled would hold up all that shared its own. */
struct port {
	struct ports *ports;
	unsigned number;
	atomic_uint references;
};

struct port_handle {
	struct handle handle;
	struct sandbox *sandbox;
	struct connection *connection;
};

static struct port_handle *port_handle_of(struct handle *handle)
{
	return CONTAINER_OF(handle, struct port_handle, handle);
}

static ssize_t read_port(struct call *call, struct handle *handle, char *buffer, size_t size,
			 off_t offset)
{
	struct port_handle *open = port_handle_of(handle);
	ssize_t r = connection_read(call, open->connection, buffer, size);

	if (r > 0)
		sandbox_touch(open->sandbox);
	return r;
}

static ssize_t send_to_port(struct call *call, struct handle *handle, const char *bytes,
			    size_t size, bool wait)
{
	struct port_handle *open = port_handle_of(handle);

	sandbox_touch(open->sandbox);
	return connection_write(call, open->connection, bytes, size, wait);
}

static unsigned poll_port(struct handle *handle)
{
	return connection_events(port_handle_of(handle)->connection);
}

static void release_port(struct call *call, struct handle *handle)
{
	AUTO_FREE struct port_handle *open = port_handle_of(handle);

	connection_close(open->connection);
}

static int open_port(struct call *call, struct item item, int flags, struct handle **out)
{
	static const struct handle_ops ops = {
		.read = read_port,
		.send = send_to_port,
		.poll = poll_port,
		.release = release_port,
	};
	const struct port *port = item.object;
	AUTO_FREE struct port_handle *open = NEW(struct port_handle);

	open->handle = (struct handle){ .ops = &ops, .direct = true };
	open->sandbox = port->ports->sandbox;
	sandbox_touch(open->sandbox);
	int r = connection_open(call, port->ports->connections, port->number, port,
				&open->connection);
	if (r == 0)
		*out = &TAKE(open)->handle;
	return r;
}

static int getattr_port(struct call *call, struct item item, struct attributes *out)
{
	const struct port *port = item.object;
	struct item same_each_time = { item.ops, port->ports, port->number };

	*out = mount_attributes(port->ports->mount, same_each_time, S_IFREG | 0600, 0);
	return 0;
}

static int setattr_port(struct call *call, struct item item, struct handle *handle,
			const struct attribute_change *change, struct attributes *out)
{
	if (handle && (change->fields & SET_SIZE))
		connection_finish(port_handle_of(handle)->connection);
	return synthetic_setattr(call, item, handle, change, out);
}

static void hold_port(struct item item)
{
	((struct port *)item.object)->references++;
}

static void drop_port(struct item item)
{
	struct port *port = item.object;

	if (--port->references)
		return;
	port->ports->references--;
	free(port);
}

static int lookup(struct call *call, struct item directory, const char *name, struct entry *out)
{
	static const struct item_ops ops = {
		.hold = hold_port,
		.drop = drop_port,
		.getattr = getattr_port,
		.setattr = setattr_port,
		.open = open_port,
	};
	struct ports *ports = directory.object;
	uint64_t number;

	if (*name == '0' || !parse_u64(name, &number) || number > UINT16_MAX)
		return -ENOENT;

	struct port *port = NEW(struct port);
	*port = (struct port){ .ports = ports, .number = (unsigned)number, .references = 1 };
	ports->references++;
	out->item = (struct item){ .ops = &ops, .object = port };
	return getattr_port(call, out->item, &out->attributes);
}

static int refuse_name(struct call *call, struct item directory, const char *name, mode_t mode,
		       int flags, struct entry *out, struct handle **handle)
{
	return fail(call, -EINVAL, "the names in ports/ are the numbers from 1 to 65535");
}

static int list(struct call *call, struct item directory, struct listing *out)
{
	return 0;
}

static int getattr(struct call *call, struct item item, struct attributes *out)
{
	*out = fixed_attributes(((struct ports *)item.object)->mount, item, S_IFDIR | 0700);
	return 0;
}

static void hold(struct item item)
{
	((struct ports *)item.object)->references++;
}

static void drop(struct item item)
{
	((struct ports *)item.object)->references--;
}

struct item ports_root(struct ports *ports)
{
	static const struct item_ops ops = {
		.hold = hold,
		.drop = drop,
		.getattr = getattr,
		.lookup = lookup,
		.list = list,
		.create = refuse_name,
	};

	return (struct item){ .ops = &ops, .object = ports };
}

bool ports_in_use(struct ports *ports)
{
	return ports->references > 0;
}

struct ports *ports_new(struct mount *mount, struct sandbox *sandbox)
{
	struct ports *ports = NEW(struct ports);

	ports->mount = mount;
	ports->sandbox = sandbox;
	ports->connections = connections_new(mount, sandbox->channel);
	return ports;
}

void ports_free(struct ports *ports)
{
	connections_free(ports->connections);
	free(ports);
}
