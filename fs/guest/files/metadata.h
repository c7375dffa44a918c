/* Changes to modes, owners, times and extended attributes. Descriptors may be O_PATH. */
#pragma once

#include "step.h"

int apply_attributes(struct step *step);
int apply_set_xattr(struct step *step);
int apply_remove_xattr(struct step *step);

int set_attributes(int fd, const struct attribute_change *change);
/* The mode that a file is left with, once somebody who is not root has written to it. */
mode_t mode_after_write(mode_t mode);
/* Gives a new file the owner and extended attributes of an old one, and that mode. */
int inherit_metadata(int fd, const struct found *old, mode_t mode);
