#include "connection.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "flow.h"
#include "http.h"

/* A reply that is to be lost may be an endless stream: wait no longer than this for its end. */
static const double LONGEST_LOST_REPLY = 1;

enum fate {
	FORWARDING,
	LOSING_REPLY, /* The server is running a request that we will answer ourselves. */
	ANSWERED,     /* The server is out of it. The client's bytes are dropped until it leaves. */
	STRANDED,
	CUT,
};

struct connection {
	struct link *link;
	enum fate fate;
	/* By the direction in which each sends: the client's is [UP]. */
	int fds[DIRECTIONS];
	struct flow flows[DIRECTIONS];
	struct http_scanner scanners[DIRECTIONS];
	bool at_end[DIRECTIONS];

	struct injection answer;
	double opened;
	double request_began; /* Zero between requests. */
	double reply_began;   /* Of a reply that is being lost; else zero. */
};

static enum direction opposite(enum direction direction)
{
	return direction == UP ? DOWN : UP;
}

void connection_open(struct link *link, int client, int server)
{
	struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		err(EXIT_FAILURE, "accepting a connection");
	connection->link = link;
	connection->opened = link->now;
	connection->fds[UP] = client;
	connection->fds[DOWN] = server;
	flow_init(&connection->flows[UP], link, UP);
	flow_init(&connection->flows[DOWN], link, DOWN);
	link->connections[link->counters.open++] = connection;
	link->counters.connections++;
}

static void close_connection(struct link *link, size_t index)
{
	static const struct linger reset = { .l_onoff = 1 };
	struct connection *connection = link->connections[index];

	for (enum direction d = UP; d < DIRECTIONS; d++) {
		if (connection->fate == CUT)
			setsockopt(connection->fds[d], SOL_SOCKET, SO_LINGER, &reset,
				   sizeof(reset));
		close(connection->fds[d]);
		flow_clear(&connection->flows[d]);
	}
	link->counters.cuts += connection->fate == CUT;
	link->connections[index] = link->connections[--link->counters.open];
	free(connection);
}

void connections_cut(struct link *link)
{
	for (int64_t i = 0; i < link->counters.open; i++)
		link->connections[i]->fate = CUT;
}

void connections_strand(struct link *link)
{
	for (int64_t i = 0; i < link->counters.open; i++)
		if (link->connections[i]->fate != CUT)
			link->connections[i]->fate = STRANDED;
}

/* In the words of E2B's proxies and of envd, since a client may go by them. */
static const char *status_message(int status)
{
	switch (status) {
	case 429:
		return "Too many requests";
	case 502:
		return "The sandbox is running but port is not open";
	case 507:
		return "not enough disk space available";
	default:
		return "The link simulator answered this request";
	}
}

static void answer_request(struct connection *connection)
{
	const struct injection *answer = &connection->answer;
	char retry_after[64] = "", body[128], reply[512];

	connection->link->counters.injected++;
	connection->request_began = connection->reply_began = 0;
	if (answer->status == STATUS_CUT) {
		connection->fate = CUT;
		return;
	}

	if (answer->retry_after >= 0)
		snprintf(retry_after, sizeof(retry_after), "Retry-After: %.0f\r\n",
			 answer->retry_after);
	snprintf(body, sizeof(body), "{\"code\":%d,\"message\":\"%s\"}", answer->status,
		 status_message(answer->status));
	snprintf(reply, sizeof(reply),
		 "HTTP/1.1 %d Error\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n"
		 "Connection: close\r\n%s\r\n%s",
		 answer->status, strlen(body), retry_after, body);

	double way_up = answer->after ? 0 : connection->link->settings.rtt / 2;
	flow_send(&connection->flows[DOWN], segment_from_text(reply), way_up);
	flow_send(&connection->flows[DOWN], segment_from_text(""), way_up);

	flow_clear(&connection->flows[UP]);
	shutdown(connection->fds[DOWN], SHUT_RDWR);
	connection->at_end[DOWN] = true;
	connection->fate = ANSWERED;
}

static bool injection_fires(struct link *link, struct injection *rule, const char *request_line)
{
	if (rule->count < 1 || strncmp(request_line, rule->method, strlen(rule->method)) != 0 ||
	    !strstr(request_line, rule->path))
		return false;
	if (rule->skip >= 1) {
		rule->skip--;
		return false;
	}
	if (erand48(link->random) >= rule->probability)
		return false;
	rule->count--;
	rule->skip = rule->every - 1;
	return true;
}

static void begin_request(struct connection *connection)
{
	struct link *link = connection->link;

	link->counters.requests++;
	connection->request_began = link->now;
	for (size_t i = 0; i < link->injection_count; i++) {
		if (!injection_fires(link, &link->injections[i],
				     connection->scanners[UP].start_line))
			continue;
		connection->answer = link->injections[i];
		if (connection->answer.after)
			connection->fate = LOSING_REPLY;
		else
			answer_request(connection);
		return;
	}
}

/* Follows the conversation. Returns whether the segment is to be passed on. */
static bool inspect(struct connection *connection, enum direction direction,
		    const struct segment *segment)
{
	if (connection->fate == ANSWERED)
		return segment->size == 0;

	unsigned events = http_scan(&connection->scanners[direction], segment->data, segment->size);
	if (direction == UP) {
		if (events & HTTP_HEAD)
			begin_request(connection);
		return connection->fate != ANSWERED;
	}
	if (events & HTTP_END)
		connection->request_began = 0;
	if (connection->fate != LOSING_REPLY)
		return true;

	if ((events & HTTP_END) || segment->size == 0)
		answer_request(connection);
	else if (connection->reply_began == 0)
		connection->reply_began = connection->link->now;
	return false;
}

bool connection_receive(struct connection *connection, enum direction direction,
			const struct pollfd fds[DIRECTIONS])
{
	const struct pollfd *sender = &fds[direction];
	struct flow *flow = &connection->flows[direction];
	double ignored = 0;

	if (sender->revents & (POLLOUT | POLLERR | POLLHUP))
		connection->flows[opposite(direction)].blocked = false;
	if (connection->fate == STRANDED && sender->revents)
		connection->fate = CUT;
	if (connection->fate == CUT || connection->at_end[direction] ||
	    !(sender->events & POLLIN) || !(sender->revents & ~POLLOUT) ||
	    !flow_has_room(flow, &ignored))
		return false;

	struct segment *segment = flow_read(flow, sender->fd);
	if (!segment)
		return false;
	connection->at_end[direction] = segment->size == 0;
	if (inspect(connection, direction, segment))
		flow_send(flow, segment, 0);
	else
		free(segment);
	return true;
}

/* Whether `limit` seconds have passed since `since`. Zero for either means never. */
static bool expired(const struct link *link, double since, double limit, double *wake)
{
	if (since == 0 || limit == 0)
		return false;
	if (since + limit <= link->now)
		return true;
	wake_by(wake, since + limit);
	return false;
}

static void check_time_limits(struct connection *connection, double *wake)
{
	const struct link *link = connection->link;

	if (connection->fate == LOSING_REPLY &&
	    expired(link, connection->reply_began, LONGEST_LOST_REPLY, wake))
		answer_request(connection);
	if (expired(link, connection->opened, link->settings.max_age, wake) ||
	    expired(link, connection->request_began, link->settings.request_cap, wake))
		connection->fate = CUT;
}

static void move_bytes(struct connection *connection, struct pollfd fds[DIRECTIONS], double *wake)
{
	const struct link *link = connection->link;
	double handshake = link->settings.rtt;

	if (handshake > 0 && !expired(link, connection->opened, handshake, wake))
		return;
	for (enum direction d = UP; d < DIRECTIONS; d++) {
		struct flow *flow = &connection->flows[d];

		flow_deliver(flow, connection->fds[opposite(d)], wake);
		if (flow->blocked)
			fds[opposite(d)].events |= POLLOUT;
		if (!connection->at_end[d] && !flow->finished && flow_has_room(flow, wake))
			fds[d].events |= POLLIN;
	}
}

bool connection_prepare(struct link *link, size_t index, struct pollfd fds[DIRECTIONS],
			double *wake)
{
	struct connection *connection = link->connections[index];

	fds[UP] = fds[DOWN] = (struct pollfd){ 0 };
	if (connection->fate == STRANDED) {
		fds[UP].events = POLLRDHUP;
	} else if (connection->fate != CUT && link->settings.silent == 0) {
		check_time_limits(connection, wake);
		if (connection->fate != CUT)
			move_bytes(connection, fds, wake);
	}

	/* Once the client cannot be written to, the server must learn of it as it would directly.
	 */
	bool client_gone = connection->flows[DOWN].finished && !connection->at_end[DOWN];
	bool done = connection->flows[UP].finished && connection->flows[DOWN].finished;
	if (connection->fate == CUT || client_gone || done) {
		close_connection(link, index);
		return false;
	}

	/* A socket that has hung up would be reported even with no events asked for. */
	for (enum direction d = UP; d < DIRECTIONS; d++)
		fds[d].fd = fds[d].events ? connection->fds[d] : -1;
	return true;
}
