/* Changes to the entries of directories, and to pins. */
#pragma once

#include "step.h"

int apply_make(struct step *step);
int apply_link(struct step *step);
int apply_remove(struct step *step);
int apply_rename(struct step *step);
int apply_pin(struct step *step);
