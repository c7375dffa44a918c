/* The code interpreter's API, for Python: /execute, and contexts. */
#pragma once

#include "http.h"

/* Whether the sandbox has a Python. Without one, its port is closed. */
bool interpreter_is_available(void);

int interpreter_handle(struct request *request);
