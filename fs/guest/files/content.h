/* Changes to the content of a file, in place. */
#pragma once

#include "step.h"

int apply_write(struct step *step);
int apply_append(struct step *step);
int apply_resize(struct step *step);
int apply_allocate(struct step *step);
int apply_copy(struct step *step);
int apply_sync(struct step *step);
