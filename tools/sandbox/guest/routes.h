/* Decides whether a request may enter, as whom, and which handler gets it. */
#pragma once

#include "http.h"

int routes_handle(struct request *request);
