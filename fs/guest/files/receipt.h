/* How far each recent batch has got, in a file that outlives the guest.
 *
 * The file is mapped, and has all its blocks from the start, so writing it costs no system call and
 * works on a full disk. Each function takes effect with a single store, so a kill finds it done or
 * not done. Its format is that of one build, as is the mount that it serves.
 *
 * Threads: one thread at a time. */
#pragma once

#include <stdatomic.h>

#include <e2bfs/wire/files.h>

#include "../premises.h"

/* Its mtime tells other mounts when this one was last used. */
#define RECEIPT "receipt"
#define RECEIPT_LINES 255

/* What a change saw just before the call that cannot be repeated, from which a redo can tell
 * whether that call was made. */
struct intent {
	struct file_id id;
	off_t size;    /* Before an append. */
	bool is_stage; /* The file is a stage, which has kept its name unless the call was made. */
};

enum batch_state {
	BATCH_WAITING, /* For its next change. */
	BATCH_BEGUN,   /* That change has stated its intent. */
	BATCH_DONE,
	BATCH_FAILED,  /* At that change. */
	BATCH_SKIPPED, /* The one that it was to follow did not succeed. */
};

struct batch_progress {
	uint32_t next;
	uint16_t state, error;
};

struct receipt_line {
	_Atomic uint64_t batch;
	_Atomic struct batch_progress progress;
	struct intent intent;
};

struct receipt;

/* Borrows the premises. Where no file can be had, it is kept in memory. */
struct receipt *receipt_open(const struct premises *premises);
void receipt_close(struct receipt *receipt);
/* Dates the file, and writes it anew if it was removed. That moves the lines. */
void receipt_renew(struct receipt *receipt);

uint64_t receipt_settled(const struct receipt *receipt);
void receipt_settle(struct receipt *receipt, uint64_t batch);

/* NULL if there is none. That of a settled batch stays until its room is needed. */
struct receipt_line *receipt_find(struct receipt *receipt, uint64_t batch);
/* NULL if too many are unsettled. */
struct receipt_line *receipt_add(struct receipt *receipt, uint64_t batch);

void receipt_intend(struct receipt_line *line, struct intent intent);
void receipt_advance(struct receipt_line *line, struct batch_progress progress);
