/* Waiting for a mount's changes. */
#include <stdio.h>

#include <e2bfs/base/text.h>

#include "e2bctl.h"

int sync_mount(struct call *call, const char *mountpoint)
{
	AUTO_BUF failures = { 0 };

	int r = read_in_mount(call, mountpoint, "sync", &failures);
	if (r < 0)
		return r;

	char *rest = failures.data;
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			fprintf(stderr, "e2bctl: %s\n", line);
	return failures.length ? EXIT_FAILURE : 0;
}
