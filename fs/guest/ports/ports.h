/* The guest's end of the trunk: see e2bfs/wire/ports.h. It has no thread of its own, since the
 * request that follows the trunk is the one that waits for the sockets.
 * Threads: call from any thread, but for guest_ports_free(). */
#pragma once

#include "../errand.h"

struct guest_ports;

struct guest_ports *guest_ports_new(void);
void guest_ports_free(struct guest_ports *ports);

int serve_ports_begin(struct guest_ports *ports, struct errand *errand);
int serve_ports_send(struct guest_ports *ports, struct errand *errand);
int serve_ports_follow(struct guest_ports *ports, struct errand *errand);

/* Returns whether there are connections. It resets those that nobody has followed for long. */
bool guest_ports_tick(struct guest_ports *ports);
