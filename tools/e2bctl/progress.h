/* Progress, as people read it.
 * Threads: call from any thread. */
#pragma once

#include <stdint.h>

#include <e2bfs/base/buf.h>
#include <e2bfs/base/json.h>

#define ERASE_LINE "\r\033[K"

struct progress {
	const char *label; /* Any bytes: it is made printable. */
	uint64_t done;
	uint64_t total; /* 0 if unknown. */
	double rate;    /* Bytes a second, or 0 if unknown. */
};

/* From one of the transfers of status.json, which it borrows. */
struct progress progress_of_transfer(json_object *transfer);

/* The width of the terminal on fd, or 0 if it is none or cannot be drawn on. */
unsigned terminal_columns(int fd);

/* Adds a line, without its newline, such as
 *
 *	big.bin  [=========>          ]  48%  1.2 GiB of 2.5 GiB, 110.0 MiB/s, 12s left
 *
 * It is narrower than `columns`. With 0 columns it has no bar, and the label is never cut. */
void buf_add_progress(struct buf *line, const struct progress *progress, unsigned columns);

/* Like "[====>     ] ", for a fraction from 0 to 1. */
void buf_add_bar(struct buf *line, double fraction);

/* Like "3m05s". */
void buf_add_duration(struct buf *line, double seconds);
