#include "relay.h"

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/socket.h>

#include <e2bfs/base/alloc.h>

#define BUFFER_SIZE (256UL << 10)

/* One direction. Nothing is read until the last piece has been written: that is the back-pressure.
 */
struct flow {
	int from, to;
	int (*finish)(int to);
	char *buffer;
	size_t start, end;
	bool ended;
};

static int finish_socket(int socket)
{
	return shutdown(socket, SHUT_WR);
}

static int finish_port(int port)
{
	return ftruncate(port, 0);
}

static int advance(struct flow *flow)
{
	if (flow->start == flow->end) {
		ssize_t count = read(flow->from, flow->buffer, BUFFER_SIZE);
		if (count < 0)
			return errno == EAGAIN ? 0 : -errno;
		flow->start = 0;
		flow->end = count;
		flow->ended = count == 0;
	}
	if (flow->ended)
		return flow->finish(flow->to) < 0 ? -errno : 0;

	ssize_t count = write(flow->to, flow->buffer + flow->start, flow->end - flow->start);
	if (count < 0)
		return errno == EAGAIN ? 0 : -errno;
	flow->start += count;
	return 0;
}

static struct pollfd need_of(const struct flow *flow)
{
	if (flow->ended)
		return (struct pollfd){ .fd = -1 };
	if (flow->start == flow->end)
		return (struct pollfd){ flow->from, POLLIN };
	return (struct pollfd){ flow->to, POLLOUT };
}

int relay(int socket, int port)
{
	AUTO_FREE char *buffers = xmalloc(2 * BUFFER_SIZE);
	struct flow up = { socket, port, finish_port, buffers };
	struct flow down = { port, socket, finish_socket, buffers + BUFFER_SIZE };
	int r = 0;

	while (r == 0 && !(up.ended && down.ended)) {
		/* The third hears of a visitor that has gone while neither flow looks at it. */
		struct pollfd needs[] = { need_of(&up),
					  need_of(&down),
					  { down.ended ? -1 : socket } };

		poll(needs, COUNT_OF(needs), -1);
		if (needs[0].revents)
			r = advance(&up);
		/* A server may answer before it has read all, and that answer must get through. */
		if (r == -EPIPE) {
			up.ended = true;
			r = 0;
		}
		if (r == 0 && needs[1].revents)
			r = advance(&down);
		if (r == 0 && needs[2].revents && !needs[0].revents)
			r = -ECONNRESET;
	}
	return r;
}
