#include "sockets.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <sys/socket.h>

#include <e2bfs/base/thread.h>

#define POOL (5UL << 20)
#define LONGEST_READ (64UL << 10)
/* Seconds for which the last bytes of a closed connection wait for a server that reads none. */
#define LINGER 60.0

struct connection {
	struct list link;
	struct circuit circuit;
	int fd, family;
	unsigned port;
	bool connected;
	bool read_all, wrote_all, was_reset;
	bool closed; /* By e2bfs. */
	double last_write;
};

struct sockets {
	struct circuit_pool pool;
	struct list connections;
	size_t count;
};

struct sockets *sockets_new(struct buf *batch)
{
	struct sockets *sockets = NEW(struct sockets);

	sockets->pool = (struct circuit_pool){ GUEST_WINDOW, MOUNT_WINDOW, POOL, batch };
	list_init(&sockets->connections);
	return sockets;
}

/* A server must not take data that was cut short for all that there was. */
static void forget(struct sockets *sockets, struct connection *connection)
{
	if (!connection->wrote_all)
		setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
			   sizeof(struct linger));
	closep(&connection->fd);
	circuit_drop(&connection->circuit);
	list_remove(&connection->link);
	sockets->count--;
	free(connection);
}

void sockets_free(struct sockets *sockets)
{
	LIST_EACH(connection, &sockets->connections, struct connection, link)
		forget(sockets, connection);
	free(sockets);
}

bool sockets_are_open(const struct sockets *sockets)
{
	return sockets->count > 0;
}

static void say_end(struct sockets *sockets, uint64_t id, int error)
{
	record_add(sockets->pool.batch, (struct record){ RECORD_END, id, .error = error });
}

/* Starts to connect, or asks how that has gone. Returns 0 or an errno. */
static int dial(struct connection *connection)
{
	const struct sockaddr_in four = { AF_INET,
					  htons(connection->port),
					  { htonl(INADDR_LOOPBACK) } };
	const struct sockaddr_in6 six = { AF_INET6, htons(connection->port), 0,
					  IN6ADDR_LOOPBACK_INIT };
	int r;

	if (connection->fd < 0)
		connection->fd =
			socket(connection->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (connection->fd < 0)
		return errno;
	if (connection->family == AF_INET)
		r = connect(connection->fd, (const struct sockaddr *)&four, sizeof(four));
	else
		r = connect(connection->fd, (const struct sockaddr *)&six, sizeof(six));
	if (r == 0 || errno == EISCONN)
		return 0;
	return errno == EALREADY ? EINPROGRESS : errno;
}

/* A server that listens on "localhost" may have taken either of its addresses. */
static void go_on_connecting(struct sockets *sockets, struct connection *connection)
{
	int error = dial(connection);

	if (error == ECONNREFUSED && connection->family == AF_INET) {
		close(connection->fd);
		connection->fd = -1;
		connection->family = AF_INET6;
		error = dial(connection);
	}
	if (error == EINPROGRESS)
		return;
	if (error) {
		say_end(sockets, connection->circuit.id,
			connection->family == AF_INET6 ? ECONNREFUSED : error);
		connection->closed = true;
		return;
	}
	setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	connection->connected = true;
	circuit_invite(&connection->circuit);
}

static void open_connection(struct sockets *sockets, const struct record *record)
{
	if (sockets->count == MOST_CONNECTIONS) {
		say_end(sockets, record->connection, EMFILE);
		return;
	}

	struct connection *connection = NEW(struct connection);
	*connection = (struct connection){ .fd = -1, .family = AF_INET, .port = record->port };
	circuit_init(&connection->circuit, &sockets->pool, record->connection);
	list_append(&sockets->connections, &connection->link);
	sockets->count++;
}

/* A reset is reported once, to a write or to a read. A reader must learn of it in either case. */
static void write_queued(struct sockets *sockets, struct connection *connection)
{
	struct circuit *circuit = &connection->circuit;

	while (circuit->queued) {
		struct wire_bytes bytes = circuit_peek(circuit);
		ssize_t count = (ssize_t)bytes.length;

		if (!connection->wrote_all)
			count = send(connection->fd, bytes.data, bytes.length, MSG_NOSIGNAL);
		if (count < 0 && errno == EAGAIN)
			return;
		if (count < 0) {
			connection->was_reset = errno == ECONNRESET;
			connection->wrote_all = true;
			record_add(sockets->pool.batch,
				   (struct record){ RECORD_DEAF, circuit->id });
			continue;
		}
		circuit_take(circuit, count);
		connection->last_write = monotonic_now();
	}
	if (circuit->ended && !circuit->error && !connection->wrote_all) {
		shutdown(connection->fd, SHUT_WR);
		connection->wrote_all = true;
	}
}

static bool may_read(const struct connection *connection)
{
	return connection->connected && !connection->read_all && !connection->closed &&
	       connection->circuit.credit;
}

static size_t read_some(struct sockets *sockets, struct connection *connection)
{
	struct circuit *circuit = &connection->circuit;
	char buffer[LONGEST_READ];

	ssize_t count = recv(connection->fd, buffer, MIN(sizeof(buffer), circuit->credit), 0);
	if (count > 0) {
		circuit_send(circuit, buffer, count);
		return count;
	}
	if (count < 0 && errno == EAGAIN)
		return 0;
	connection->read_all = true;
	say_end(sockets, circuit->id, count < 0 || connection->was_reset ? ECONNRESET : 0);
	return 0;
}

static bool is_over(const struct connection *connection)
{
	return connection->closed &&
	       (!connection->circuit.queued || monotonic_now() - connection->last_write > LINGER);
}

/* All but reading. It may forget the connection. */
static void tend(struct sockets *sockets, struct connection *connection)
{
	if (connection->connected)
		write_queued(sockets, connection);
	else if (!connection->closed)
		go_on_connecting(sockets, connection);
	circuit_tick(&connection->circuit);
	if (is_over(connection))
		forget(sockets, connection);
}

static struct connection *find(const struct sockets *sockets, uint64_t id)
{
	LIST_EACH(connection, &sockets->connections, struct connection, link)
		if (connection->circuit.id == id)
			return connection;
	return NULL;
}

static bool receive(struct sockets *sockets, const struct record *record)
{
	struct connection *connection = find(sockets, record->connection);

	if (!connection) {
		if (record->type == RECORD_OPEN)
			open_connection(sockets, record);
		return true;
	}
	if (record->type != RECORD_CLOSE)
		return circuit_receive(&connection->circuit, record);
	connection->closed = true;
	connection->last_write = monotonic_now();
	tend(sockets, connection);
	return true;
}

bool sockets_receive(struct sockets *sockets, const struct buf *batch)
{
	struct wire wire = wire_reader(batch->data, batch->length);

	while (wire_has_more(&wire)) {
		struct record record = { 0 };
		wire_record(&wire, &record);
		wire_require(&wire, !wire.broken && receive(sockets, &record));
	}
	return !wire.broken;
}

void sockets_serve(struct sockets *sockets, size_t room)
{
	struct list served;
	size_t total = 0;

	list_init(&served);
	LIST_EACH(connection, &sockets->connections, struct connection, link)
		tend(sockets, connection);
	LIST_EACH(connection, &sockets->connections, struct connection, link) {
		if (total >= room || !may_read(connection))
			continue;
		total += read_some(sockets, connection);
		list_remove(&connection->link);
		list_append(&served, &connection->link);
	}

	/* Those that have had their turn go last. */
	LIST_EACH(connection, &served, struct connection, link) {
		list_remove(&connection->link);
		list_append(&sockets->connections, &connection->link);
	}
}

size_t sockets_prepare(const struct sockets *sockets, bool has_room,
		       struct pollfd descriptors[MOST_CONNECTIONS])
{
	size_t count = 0;

	LIST_EACH(connection, &sockets->connections, struct connection, link) {
		short events = 0;
		if (has_room && may_read(connection))
			events |= POLLIN;
		if (!connection->connected || connection->circuit.queued)
			events |= POLLOUT;
		if (events)
			descriptors[count++] = (struct pollfd){ connection->fd, events };
	}
	return count;
}
