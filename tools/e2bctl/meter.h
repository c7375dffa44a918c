/* A mount's progress in sending changes, shown while standard error is a terminal.
 * Threads: the main one. It draws on another. */
#pragma once

struct meter;

/* Borrows the mount point. Nothing shows until something is being sent. */
struct meter *meter_start(const char *mountpoint);
/* Erases it. */
void meter_stop(struct meter *meter);
