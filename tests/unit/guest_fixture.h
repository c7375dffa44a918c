/* For tests of the guest's handlers: they run in the guest's root, and name files relative to it.
 * Whatever these functions return lasts until the test ends. */
#pragma once

#include "unit.h"

#include <fcntl.h>

#include <e2bfs/base/text.h>
#include <e2bfs/wire/changes.h>
#include <e2bfs/wire/reads.h>

#include "near_guest.h"

extern struct near_guest *guest;

int guest_set_up(void **state);
int guest_tear_down(void **state);
#define GUEST_TEST(test) cmocka_unit_test_setup_teardown(test, guest_set_up, guest_tear_down)

/* As whoever runs them, and if that is root, as an ordinary user too. */
#define RUN_AS_EACH_USER(tests)                                                                    \
	(cmocka_run_group_tests(tests, NULL, NULL) ||                                              \
	 (give_up_root() && cmocka_run_group_tests(tests, NULL, NULL)))
bool give_up_root(void);

/* Frees it when the test ends. */
void *kept(void *memory);

/* What the sandbox does and sees. */
void put(const char *path, const char *text);
void shell(const char *command);
const char *text_in(const char *path);
/* Sorted, each with a space after it. A hidden name is "#" and its number. */
const char *names_in(const char *path);
struct stat stat_of(const char *path);

int ask(enum request_kind kind, struct buf *arguments, const char *body, struct answer *answer);

/* With no IDs. */
struct place place_at(const char *path);
struct file_ref named(const char *path);
/* As the guest reports it. */
struct sighting sighting_of(const char *path);
/* With the IDs that the file and its directory have now. */
struct file_ref known(const char *path, uint64_t pin);

/* Returns the bytes, or NULL on an error. */
const char *read_item(struct read_item item, struct read_result *result);
const char *read_whole(struct file_ref file);
/* Gives the ref its ID. */
int stage_bytes(struct file_ref *stage, off_t offset, const char *text);

struct test_batch {
	struct batch_head head;
	struct change changes[8];
	const char *payloads[8];
	size_t count;
	uint64_t era;
	struct outcome outcomes[8];
};

void batch_add(struct test_batch *batch, struct change change, const char *payload);
/* Returns the number of outcomes, or a negative errno. */
int batch_send(struct test_batch *batch);
/* In a batch of its own, with every report. */
struct outcome apply(struct change change, const char *payload);

struct change publication(struct file_ref file, enum install how);
