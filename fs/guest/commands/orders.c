#include "orders.h"

#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKET_NAME "orders.1"
/* One that ends leaves its orders unanswered, which only the next shows. */
#define MOST_REPEATS 20
#define REPEAT_MILLISECONDS 100

static struct sockaddr_un address_of(const char *spool, uint64_t run)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), RUN_FORMAT "/" SOCKET_NAME, spool,
		 run);
	return address;
}

static int bound_socket(const struct sockaddr_un *address, socklen_t length)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0 && bind(fd, (const struct sockaddr *)address, length) == 0)
		return fd;

	int error = errno;
	closep(&fd);
	return -error;
}

int64_t order_give(const char *spool, uint64_t run, const struct order *order)
{
	const struct sockaddr_un address = address_of(spool, run);
	/* With only the family, the kernel makes up an address for the answer. */
	AUTO_CLOSE int fd = bound_socket(&address, sizeof(address.sun_family));
	int64_t answer;

	if (fd < 0)
		return fd;
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return -EPIPE;

	for (int i = 0; i < MOST_REPEATS; i++) {
		if (send(fd, order, offsetof(struct order, keys) + order->length, 0) < 0 &&
		    errno != EAGAIN)
			return -EPIPE;
		poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, REPEAT_MILLISECONDS);
		if (recv(fd, &answer, sizeof(answer), 0) == sizeof(answer))
			return answer;
	}
	return -EAGAIN;
}

int orders_open(const char *spool, uint64_t run)
{
	const struct sockaddr_un address = address_of(spool, run);

	return bound_socket(&address, sizeof(address));
}

void orders_take(int socket, int64_t (*obey)(void *context, const struct order *order),
		 void *context)
{
	const ssize_t head = offsetof(struct order, keys);
	struct sockaddr_un sender;
	socklen_t sender_length = sizeof(sender);
	struct order order;

	ssize_t length = recvfrom(socket, &order, sizeof(order), 0, (struct sockaddr *)&sender,
				  &sender_length);
	if (length < head || length != head + order.length || order.length > MOST_KEYS)
		return;

	int64_t answer = obey(context, &order);
	sendto(socket, &answer, sizeof(answer), 0, (struct sockaddr *)&sender, sender_length);
}
