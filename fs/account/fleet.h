/* The members of one mount, and the one thread that watches over them all. Requests go to
 * short-lived workers, so that no sandbox waits for another.
 * Threads: call from any thread, but for fleet_free(). The fleet's lock comes before a member's. */
#pragma once

#include "member.h"

struct fleet;

/* `directory` is the item in which members have their names, and in which gone ones are forgotten.
 * With the zero item, the fleet is one sandbox, which is the mount's root and stays. */
struct fleet *fleet_new(struct mount *mount, struct item directory);
/* Closes every sandbox, side by side. Accepts NULL. Their items must have been dropped. */
void fleet_free(struct fleet *fleet);

/* Each gives a member with a reference, for fleet_drop(). The first may give NULL; the second
 * adds the member if need be, and does member_learn(). */
struct member *fleet_find(struct fleet *fleet, const char *id);
struct member *fleet_admit(struct fleet *fleet, const struct sandbox_info *info, double asked);
void fleet_drop(struct member *member);

/* After a whole list that began at that monotonic time: those that it left out are gone. */
void fleet_note_absent(struct fleet *fleet, double asked);

/* Adds the members that are not gone. */
void fleet_list(struct fleet *fleet, struct listing *out);
size_t fleet_size(struct fleet *fleet);
