/* e2bfs-sandbox is one program in two places. Outside (host/) it opens the port and the scratch
 * directory, and starts bubblewrap. Inside (guest/) it is process 1, and serves envd's API. A
 * socket joins the two: the settings go in, a byte comes back once the server is ready, and the
 * sandbox ends when the socket closes. */
#pragma once

#include <stdbool.h>

/* The argument, followed by the socket's descriptor, that selects the inner half. */
#define INSIDE_ARGUMENT "--inside"
#define DORMICE_PREFIX "/e2b/envd"
#define USER_ID 1000
#define USER_HOME "/home/user"
#define ROOT_HOME "/root"
#define GUEST_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *const writable_places[] = { USER_HOME, ROOT_HOME, "/tmp", "/var/tmp",
					       "/dev/shm" };

struct settings {
	char token[1024];
	int listener;
	/* The dialect. At most one is set. */
	bool dormice, old_envd;
	/* A bit for each of writable_places from which no program may run. */
	unsigned noexec;
	/* root has an ID of its own. Otherwise it is another name for user. */
	bool real_root;
};
