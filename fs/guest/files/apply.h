/* Applies one change of any kind, and says what came of it.
 * Threads: steps run one at a time. */
#pragma once

#include "step.h"

int apply_change(struct step *step);
/* What is left to do once the receipt has the result. It may be repeated. */
void tidy_after(const struct holdings *holdings, const struct change *change);
/* Adds the outcome of a step that has succeeded. */
void report_step(struct step *step, unsigned reports, struct buf *outcomes);
