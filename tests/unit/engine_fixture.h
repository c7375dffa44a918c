/* For tests of the file engine, without FUSE: it works on the guest's code in this process, and a
 * test decides what becomes of each request. Paths are relative to the guest's root. The cache
 * never ages. Whatever these functions return lasts until the test ends.
 * Threads: only a task's own function runs beside the test, and that must not assert. */
#pragma once

#include "guest_fixture.h"

#include <e2bfs/files/open_file.h>

extern struct files *files;

int engine_set_up(void **state);
int engine_tear_down(void **state);
#define ENGINE_TEST(test) cmocka_unit_test_setup_teardown(test, engine_set_up, engine_tear_down)

/* New calls by this process, and by one that is not of its group. They give up rather than hang. */
struct call *waiting(void);
struct call *deferred(void);
struct call *stranger(void);

/* These give no failure back. */
struct node *node_at(const char *path);
struct stat shown_at(const char *path);
/* As names_in() has them. */
const char *shown_in(const char *path);
/* O_CREAT is for a name that the cache takes to be free. */
struct open_file *open_at(struct call *call, const char *path, int flags);
void write_at(struct call *call, struct open_file *file, off_t offset, const char *text);
const char *read_at(struct open_file *file, off_t offset, size_t length);

int close_file(struct call *call, struct open_file *file);
/* Creates, writes and closes. */
int save(struct call *call, const char *path, int flags, const char *text);
/* These take names in the root. */
int make_directory(struct call *call, const char *name);
int remove_name(struct call *call, const char *name);
int rename_name(struct call *call, const char *name, const char *new_name);

enum moment {
	BEFORE_SERVING,
	AFTER_SERVING,
};

/* Catches the next attempt of that kind whose arguments have the text, and holds it there. */
struct trap *trap_set(enum request_kind kind, const char *text, enum moment moment);
/* One that holds nothing up. */
struct trap *trap_with_fate(enum request_kind kind, const char *text, enum fate fate);
/* The same, to be sprung once the attempt has got that far. */
struct trap *trap_to_watch(enum request_kind kind, const char *text, enum moment moment);
/* One that holds the reply, and then loses it. */
struct trap *trap_to_lose_reply(enum request_kind kind, const char *text);
void trap_await(struct trap *trap);
void trap_open(struct trap *trap);

/* Runs the function beside the test, with a waiting() call. */
struct task *task_start(int (*function)(struct call *call, void *context), void *context);
/* Gives it a moment, so that "false" means something. */
bool task_ends_by_itself(struct task *task);
void task_interrupt(struct task *task);
int task_finish(struct task *task);
