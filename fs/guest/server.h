/* The process that stays in the sandbox for one mount, until that ends or has long been silent.
 * Threads: call it once, while there is no other. */
#pragma once

/* Takes the socket at which processes attach. Returns an exit code if it cannot start. */
int server_run(const char *mount_id, int listener);
