/* What a build tells its observer.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/jobs/template.h>

#include "words.h"

struct report {
	const struct template_observer *observer;
	pthread_mutex_t lock;        /* Held while the observer runs. */
	const struct words *secrets; /* Optional, and borrowed. */
};

/* The text without the secrets. The caller owns it. */
char *report_redact(const struct report *report, const char *text);

/* The text may be anything, and may have several lines. */
void report_text(struct report *report, const char *format, ...) PRINTF(2, 3);

/* Work on several items side by side, whose progress is counted in bytes. */
struct stage {
	const char *activity;
	size_t item_count;
	int (*work)(struct call *call, struct stage *stage, size_t item);
	void *context;
	_Atomic uint64_t done, total;
};

/* Does the work, and reports progress meanwhile. The first failure stops the rest. */
int stage_run(struct call *call, struct stage *stage, struct report *report);
