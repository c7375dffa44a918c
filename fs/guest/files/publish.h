/* Gives a file all of its new content, or none. The stage is for the caller to drop, once the
 * receipt says that it is needed no more. */
#pragma once

#include "step.h"

int apply_publish(struct step *step);
