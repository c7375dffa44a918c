/* How much room a filesystem has. */
#pragma once

struct space *space_new(void);
