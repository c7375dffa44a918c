#include "dialogue.h"

#include <stdio.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>

#include "e2bctl.h"

int next_option_at(int argc, char **argv, const char *letters, const struct option *options,
		   int *index)
{
	int mode = *letters == '+';
	AUTO_FREE char *quietly = xasprintf("%.*s:%s", mode, letters, letters + mode);
	int option = getopt_long(argc, argv, quietly, options, index);
	const char *word = argv[optind - 1];

	/* A value is not repeated: it may be a password. */
	if (option == ':')
		log_error("%s needs a value: see e2bctl %s --help", word, argv[0]);
	else if (option == '?' && starts_with(word, "--"))
		log_error("%s has no option %.*s%s: see e2bctl %s --help", argv[0],
			  (int)strcspn(word, "="), word, strchr(word, '=') ? "=VALUE" : "",
			  argv[0]);
	else if (option == '?')
		log_error("%s has no option -%c: see e2bctl %s --help", argv[0], optopt, argv[0]);
	return option == ':' ? '?' : option;
}

int next_option(int argc, char **argv, const char *letters, const struct option *options)
{
	return next_option_at(argc, argv, letters, options, NULL);
}

int bad_usage(const struct call *call)
{
	log_error("%s", call->why);
	return EXIT_USAGE;
}

int print_output(struct call *call, const char *text)
{
	if (fputs(text, stdout) < 0 || fflush(stdout) != 0)
		return fail(call, -errno, "cannot write the output: %m");
	return 0;
}
