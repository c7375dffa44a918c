#include "attach.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define ATTACH 'a'
#define DISMISS 'd'
#define BACKLOG 16
#define MOST_TRIES 5
/* A server that takes this long to take the output has been stopped, and is replaced. */
#define PATIENCE_MILLISECONDS 4000

struct address {
	struct sockaddr_un socket;
	socklen_t length;
};

union one_descriptor {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

static struct address address_of(const char *mount_id)
{
	struct address address = { .socket.sun_family = AF_UNIX };
	int length = snprintf(address.socket.sun_path + 1, sizeof(address.socket.sun_path) - 1,
			      "e2bfs-%u-%.64s", (unsigned)geteuid(), mount_id);

	address.length = offsetof(struct sockaddr_un, sun_path) + 1 + length;
	return address;
}

static bool peer_is_us(int connection)
{
	struct ucred peer;

	return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer,
			  &(socklen_t){ sizeof(peer) }) == 0 &&
	       peer.uid == geteuid();
}

static int connect_to(const char *mount_id)
{
	struct address address = address_of(mount_id);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int r = 0;

	if (fd < 0 || connect(fd, (struct sockaddr *)&address.socket, address.length) < 0)
		r = -errno;
	else if (!peer_is_us(fd))
		r = -EACCES;
	if (r < 0)
		closep(&fd);
	return r < 0 ? r : fd;
}

static bool send_output(int connection, struct attachment attachment)
{
	union one_descriptor control = { .header = { .cmsg_len = CMSG_LEN(sizeof(int)),
						     .cmsg_level = SOL_SOCKET,
						     .cmsg_type = SCM_RIGHTS } };
	const struct msghdr message = {
		.msg_iov = (struct iovec[]){ { &(char){ ATTACH }, 1 },
					     { &attachment, sizeof(attachment) } },
		.msg_iovlen = 2,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	memcpy(CMSG_DATA(&control.header), &(int){ STDOUT_FILENO }, sizeof(int));
	return sendmsg(connection, &message, MSG_NOSIGNAL) == 1 + sizeof(attachment);
}

int receive_output(int connection, struct attachment *attachment)
{
	union one_descriptor control = { 0 };
	char purpose = 0;
	struct msghdr message = {
		.msg_iov = (struct iovec[]){ { &purpose, 1 }, { attachment, sizeof(*attachment) } },
		.msg_iovlen = 2,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	int output;

	if (!peer_is_us(connection) || recvmsg(connection, &message, MSG_CMSG_CLOEXEC) < 1)
		return -EPROTO;
	if (purpose == DISMISS)
		return -ESHUTDOWN;
	if (control.header.cmsg_type != SCM_RIGHTS)
		return -EPROTO;
	memcpy(&output, CMSG_DATA(&control.header), sizeof(output));
	send(connection, &purpose, 1, MSG_NOSIGNAL);
	return output;
}

void dismiss(const char *mount_id)
{
	AUTO_CLOSE int connection = connect_to(mount_id);

	if (connection >= 0)
		send(connection, &(char){ DISMISS }, 1, MSG_NOSIGNAL);
}

/* The child says when it listens, since a peer is known by the process that did that. */
static int start_server(struct call *call, const char *mount_id,
			int (*serve)(const char *mount_id, int listener))
{
	struct address address = address_of(mount_id);
	AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int ready[2];

	if (listener < 0 || bind(listener, (struct sockaddr *)&address.socket, address.length) < 0)
		return errno == EADDRINUSE ? 0 : fail(call, -errno, "cannot make a socket (%m)");
	if (pipe2(ready, O_CLOEXEC) < 0)
		return fail(call, -errno, "cannot make a pipe (%m)");

	pid_t child = fork();
	if (child == 0) {
		listen(listener, BACKLOG);
		close(ready[0]);
		close(ready[1]);
		_exit(serve(mount_id, listener));
	}

	int r = child < 0 ? fail(call, -errno, "cannot start a process (%m)") : 1;
	close(ready[1]);
	poll(&(struct pollfd){ .fd = ready[0], .events = POLLIN }, 1, -1);
	close(ready[0]);
	return r;
}

/* Returns whether the server took the output. */
static bool hand_over(int connection, struct attachment attachment)
{
	struct pollfd answer = { .fd = connection, .events = POLLIN };
	struct ucred peer;
	char byte;

	if (!send_output(connection, attachment))
		return false;
	if (poll(&answer, 1, PATIENCE_MILLISECONDS) == 0 &&
	    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ==
		    0 &&
	    peer.pid > 0)
		kill(peer.pid, SIGKILL);
	if (read(connection, &byte, 1) != 1)
		return false;
	while (read(connection, &byte, 1) > 0)
		continue;
	return true;
}

int attach(struct call *call, const char *mount_id, struct attachment attachment,
	   int (*serve)(const char *mount_id, int listener))
{
	bool started = false;

	for (int tries = 0; tries < MOST_TRIES; tries++) {
		AUTO_CLOSE int connection = connect_to(mount_id);
		if (connection >= 0 && hand_over(connection, attachment))
			return 0;
		if (connection == -EACCES)
			return fail(call, -EACCES, "another user has taken its socket");
		if (started)
			return -ECHILD; /* It has said why. */

		int r = start_server(call, mount_id, serve);
		if (r < 0)
			return r;
		started = r > 0;
	}
	return fail(call, -EAGAIN, "its socket is taken, and nobody answers there");
}
