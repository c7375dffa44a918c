/* The handlers of wire/looks.h that ask about files. */
#pragma once

#include "../errand.h"
#include "holdings.h"

int serve_look(const struct holdings *holdings, struct errand *errand);
int serve_xattrs(const struct holdings *holdings, struct errand *errand);
int serve_space(const struct holdings *holdings, struct errand *errand);
