#include "connections.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/thread.h>
#include <e2bfs/wire/circuit.h>

#include "trunk.h"

#define POOL (8UL << 20)
#define LONGEST_RECORD (LONGEST_BATCH / 4)
#define MOST_TRIES 3

struct connection {
	struct list link; /* Empty once it is lost. */
	struct connections *all;
	struct circuit circuit;
	const void *object;
	pthread_cond_t changed;
	bool accepted;
	bool finished; /* Nothing more can be written. */
	/* If the trunk has ended under it. */
	int lost;
	char *why;
};

struct connections {
	struct mount *mount;
	struct trunk *trunk;

	pthread_mutex_t lock;
	struct circuit_pool pool;
	struct list live;
	size_t count; /* With the lost. */
	uint64_t last_id;
};

static void announce(struct connection *connection)
{
	pthread_cond_broadcast(&connection->changed);
	mount_wake(connection->all->mount, connection->object);
}

static struct connection *find(const struct connections *all, uint64_t id)
{
	LIST_EACH(connection, &all->live, struct connection, link)
		if (connection->circuit.id == id)
			return connection;
	return NULL;
}

static bool on_record(struct connections *all, const struct record *record)
{
	struct connection *connection = find(all, record->connection);

	if (!connection)
		return true;
	if (record->type == RECORD_DEAF)
		connection->finished = true;
	else if (!circuit_receive(&connection->circuit, record))
		return false;
	connection->accepted |= record->type == RECORD_CREDIT;
	announce(connection);
	return true;
}

static bool on_batch(void *context, struct wire *records)
{
	while (wire_has_more(records)) {
		struct record record = { 0 };
		wire_record(records, &record);
		wire_require(records, !records->broken && on_record(context, &record));
	}
	return wire_is_done(records);
}

static void on_drained(void *context)
{
	struct connections *all = context;

	LIST_EACH(connection, &all->live, struct connection, link)
		announce(connection);
}

static void on_tick(void *context)
{
	struct connections *all = context;

	LIST_EACH(connection, &all->live, struct connection, link)
		circuit_tick(&connection->circuit);
}

static void on_ended(void *context, int error, const char *why)
{
	struct connections *all = context;

	LIST_EACH(connection, &all->live, struct connection, link) {
		list_remove(&connection->link);
		if (!connection->circuit.ended)
			circuit_receive(&connection->circuit,
					&(struct record){ RECORD_END, .error = ECONNRESET });
		connection->lost = error;
		connection->why = xstrdup(why);
		announce(connection);
	}
	trunk_set_needed(all->trunk, false);
}

struct connections *connections_new(struct mount *mount, struct channel *channel)
{
	struct connections *all = NEW(struct connections);
	const struct trunk_hooks hooks = { on_batch, on_drained, on_tick, on_ended, all };

	all->mount = mount;
	pthread_mutex_init(&all->lock, NULL);
	list_init(&all->live);
	all->trunk = trunk_new(channel, &all->lock, hooks);
	all->pool =
		(struct circuit_pool){ MOUNT_WINDOW, GUEST_WINDOW, POOL, trunk_batch(all->trunk) };
	return all;
}

void connections_free(struct connections *all)
{
	trunk_free(all->trunk);
	free(all);
}

static void say(struct connection *connection, struct record record)
{
	record.connection = connection->circuit.id;
	record_add(trunk_batch(connection->all->trunk), record);
}

static void finish(struct connection *connection)
{
	if (!connection->finished && !connection->lost)
		say(connection, (struct record){ RECORD_END });
	connection->finished = true;
}

static void discard(struct connection *connection)
{
	struct connections *all = connection->all;

	finish(connection);
	if (!connection->lost)
		say(connection, (struct record){ RECORD_CLOSE });
	list_remove(&connection->link);
	trunk_set_needed(all->trunk, !list_empty(&all->live));
	trunk_push(all->trunk);

	all->count--;
	circuit_drop(&connection->circuit);
	pthread_cond_destroy(&connection->changed);
	free(connection->why);
	free(connection);
}

static int refuse_more(struct call *call)
{
	return fail(call, -EMFILE, "a sandbox can have %d connections at a time: close some",
		    MOST_CONNECTIONS);
}

static int await_acceptance(struct call *call, struct connection *connection, unsigned port)
{
	const struct circuit *circuit = &connection->circuit;
	int r = 0;

	while (r == 0 && !connection->accepted && !circuit->ended)
		r = call_wait(call, &connection->changed, &connection->all->lock);
	if (r < 0 || connection->accepted)
		return r;
	if (connection->lost)
		return fail(call, connection->lost, "%s", connection->why);
	if (circuit->error == EMFILE)
		return refuse_more(call);
	if (circuit->error == ECONNREFUSED)
		return fail(
			call, -ECONNREFUSED,
			"nothing listens on port %u of the sandbox's loopback: start the server",
			port);
	r = -(circuit->error ?: EIO);
	return fail(call, r, "cannot connect to port %u in the sandbox: %s", port, strerror(-r));
}

static int try_to_open(struct call *call, struct connections *all, unsigned port,
		       const void *object, struct connection **out)
{
	LOCKED(&all->lock);
	if (all->count == MOST_CONNECTIONS)
		return refuse_more(call);

	struct connection *connection = NEW(struct connection);
	*connection = (struct connection){ .all = all, .object = object };
	pthread_cond_init(&connection->changed, NULL);
	circuit_init(&connection->circuit, &all->pool, ++all->last_id);
	list_append(&all->live, &connection->link);
	all->count++;

	say(connection, (struct record){ RECORD_OPEN, .port = port });
	circuit_invite(&connection->circuit);
	trunk_set_needed(all->trunk, true);
	trunk_push(all->trunk);

	int r = await_acceptance(call, connection, port);
	if (r < 0)
		discard(connection);
	else
		*out = connection;
	return r;
}

int connection_open(struct call *call, struct connections *all, unsigned port, const void *object,
		    struct connection **out)
{
	int r = -ESTALE;

	for (int tries = 0; tries < MOST_TRIES && r == -ESTALE; tries++) {
		call->why[0] = '\0';
		r = try_to_open(call, all, port, object, out);
	}
	return r == -ESTALE ? -ECONNRESET : r;
}

void connection_close(struct connection *connection)
{
	LOCKED(&connection->all->lock);
	discard(connection);
}

static int report_loss(struct call *call, const struct connection *connection)
{
	return fail(call, connection->lost == -ESTALE ? -ECONNRESET : connection->lost,
		    "a connection to a port is lost: %s", connection->why);
}

ssize_t connection_read(struct call *call, struct connection *connection, char *buffer, size_t size)
{
	struct circuit *circuit = &connection->circuit;
	size_t done = 0;

	LOCKED(&connection->all->lock);
	if (!circuit->queued && circuit->error && connection->lost)
		return report_loss(call, connection);
	if (!circuit->queued)
		return circuit->ended ? -circuit->error : -EWOULDBLOCK;

	while (done < size && circuit->queued) {
		struct wire_bytes bytes = circuit_peek(circuit);
		size_t length = MIN(bytes.length, size - done);
		memcpy(buffer + done, bytes.data, length);
		circuit_take(circuit, length);
		done += length;
	}
	trunk_push(connection->all->trunk);
	return (ssize_t)done;
}

static bool is_writable(const struct connection *connection)
{
	return connection->circuit.credit && trunk_has_room(connection->all->trunk);
}

static int await_room(struct call *call, struct connection *connection, bool wait)
{
	int r = 0;

	while (r == 0) {
		if (connection->lost)
			return report_loss(call, connection);
		if (connection->finished)
			return -EPIPE;
		if (is_writable(connection))
			return 0;
		if (!wait)
			return -EWOULDBLOCK;
		r = call_wait(call, &connection->changed, &connection->all->lock);
	}
	return r;
}

ssize_t connection_write(struct call *call, struct connection *connection, const char *bytes,
			 size_t size, bool wait)
{
	size_t done = 0;

	LOCKED(&connection->all->lock);
	while (done < size) {
		int r = await_room(call, connection, wait);
		if (r < 0)
			return done ? (ssize_t)done : r;

		size_t length = MIN(MIN(size - done, LONGEST_RECORD), connection->circuit.credit);
		circuit_send(&connection->circuit, bytes + done, length);
		trunk_push(connection->all->trunk);
		done += length;
	}
	return (ssize_t)done;
}

void connection_finish(struct connection *connection)
{
	LOCKED(&connection->all->lock);
	finish(connection);
	trunk_push(connection->all->trunk);
	announce(connection);
}

unsigned connection_events(struct connection *connection)
{
	const struct circuit *circuit = &connection->circuit;
	unsigned events = 0;

	LOCKED(&connection->all->lock);
	if (circuit->queued || circuit->ended)
		events |= POLLIN | POLLRDNORM;
	if (connection->lost || connection->finished || is_writable(connection))
		events |= POLLOUT | POLLWRNORM;
	return events;
}
