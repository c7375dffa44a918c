#include <stdio.h>

#include "e2bctl.h"

static struct {
	const char *name, *arguments;
	bool takes_mount;
} usage;

void usage_set(const char *name, const char *arguments, bool takes_mount)
{
	usage.name = name;
	usage.arguments = arguments;
	usage.takes_mount = takes_mount;
}

void usage_print(FILE *stream)
{
	fprintf(stream, "usage: e2bctl %s%s %s\n", usage.takes_mount ? "[-m MOUNTPOINT] " : "",
		usage.name, usage.arguments);
}

int usage_error(void)
{
	usage_print(stderr);
	return EXIT_USAGE;
}
