/* The handlers that commands.c leaves to other files. Threads: as errand.h says. */
#pragma once

#include "commands.h"

int serve_command_start(const struct premises *premises, struct errand *errand);
int serve_command_follow(struct guest_commands *commands, struct errand *errand);

int serve_command_input(const char *spool, struct errand *errand);
int serve_command_discard(const char *spool, struct errand *errand);
int serve_command_keys(const char *spool, struct errand *errand);
int serve_command_resize(const char *spool, struct errand *errand);
