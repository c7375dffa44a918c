/* Failures that no call was waiting for, kept until they have reached whoever caused them. */
#pragma once

#include "../engine.h"

/* Whom a change is for: a batch, or else a session. Each is known by its leader. */
struct writer {
	pid_t leader; /* 0 for nobody in particular. */
	bool is_batch;
	bool deferred;       /* It does not wait for its changes. */
	pid_t thread, group; /* By which it is known whose locks it has. */
};

/* Needs no lock. */
struct writer writer_of(const struct call *call);

static inline bool writer_equal(struct writer a, struct writer b)
{
	return a.leader == b.leader && a.is_batch == b.is_batch;
}

struct failures *failures_new(void);
void failures_free(struct failures *failures);
size_t failures_count(const struct files *files);

/* Logs it too. `owner` may be NULL. */
void failures_add(struct files *files, struct writer writer, const void *owner, int error,
		  const char *sentence);
/* The owner is going, or has `told` a caller who waited. */
void failures_disown(struct files *files, const void *owner, bool told);

/* A program that is unaware of a failed write may be about to destroy the only good copy. This
 * fails for as long as the writer has a deferred failure that no barrier has reported. */
int failures_check(struct call *call, const struct files *files, struct writer writer);

/* For a barrier: see files_sync(). */
int failures_report(struct call *call, struct files *files, struct buf *lines);
