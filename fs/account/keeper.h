/* The lifetime of a connected sandbox: when it is extended, when it is taken across the plan's cap,
 * and when the API is asked about it. The fleet's one thread applies this to every member.
 * Threads: call from any thread. */
#pragma once

#include "member.h"

/* Whether the options want a sandbox that has been idle for that many seconds to go on. */
bool keeper_wants(const struct mount_options *options, double idle);

/* Whether keeper_tend() has work. Never waits for the network. */
bool keeper_is_due(struct member *member);
/* Asks the API, and extends the sandbox if it is running and wanted. Logs what fails. */
void keeper_tend(struct call *call, struct member *member);
/* For the unmount: a job that has only just started must get its time too. */
void keeper_part(struct member *member);

/* Adds ends_at and warning to a sandbox's object in status.json. With the member's lock held. */
void keeper_describe(struct member *member, json_object *sandbox);
