/* The command line. */
#include <getopt.h>
#include <stdio.h>

#include <e2bfs/base/text.h>

#include "guest/init.h"
#include "host/launch.h"

#define ENVD_PORT 49983
#define EXIT_USAGE 2

static const char usage[] =
	"Usage: E2BFS_TOKEN=SECRET e2bfs-sandbox --home DIR [--port PORT] [OPTION...]\n"
	"\n"
	"Runs a sandbox on this machine, and serves E2B's file, process and interpreter APIs\n"
	"for it on 127.0.0.1. Clients send the token in the X-Access-Token header.\n"
	"\n"
	"  --home DIR         the directory that appears as /home/user\n"
	"  --port PORT        the port to listen on (default 49983); 0 picks a free one\n"
	"  --scratch DIR      keep /tmp, /var/tmp and /root in DIR, and leave them at exit\n"
	"  --network          let commands use this machine's network\n"
	"  --exit-with-stdin  end when standard input does\n"
	"  --tools busybox    offer only bash and busybox, like an Alpine template\n"
	"  --dialect NAME     have the restrictions of dormice or of envd-0.4\n"
	"  --noexec PLACE     run no program from /tmp, or another writable place; repeatable\n"
	"  -h, --help         show this text\n"
	"  -V, --version      show the version\n";

static const struct option known_options[] = {
	{ "home", required_argument, NULL, 'H' },
	{ "port", required_argument, NULL, 'p' },
	{ "scratch", required_argument, NULL, 's' },
	{ "network", no_argument, NULL, 'n' },
	{ "exit-with-stdin", no_argument, NULL, 'e' },
	{ "tools", required_argument, NULL, 't' },
	{ "dialect", required_argument, NULL, 'd' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ "noexec", required_argument, NULL, 'x' },
	{ 0 },
};

static int choose_tools(struct call *call, struct options *options)
{
	options->busybox = strcasecmp(optarg, "busybox") == 0;
	if (!options->busybox && strcasecmp(optarg, "system") != 0)
		return fail(call, -EINVAL, "--tools takes system or busybox, not '%s'", optarg);
	return 0;
}

static int choose_dialect(struct call *call, struct settings *settings)
{
	settings->dormice = strcasecmp(optarg, "dormice") == 0;
	settings->old_envd = strcasecmp(optarg, "envd-0.4") == 0;
	if (!settings->dormice && !settings->old_envd && strcasecmp(optarg, "envd") != 0)
		return fail(call, -EINVAL, "--dialect takes envd-0.4, envd or dormice, not '%s'",
			    optarg);
	return 0;
}

static int choose_noexec(struct call *call, struct settings *settings)
{
	for (size_t i = 0; i < COUNT_OF(writable_places); i++) {
		if (streq(optarg, writable_places[i])) {
			settings->noexec |= 1U << i;
			return 0;
		}
	}
	return fail(call, -EINVAL,
		    "--noexec takes " USER_HOME ", " ROOT_HOME
		    ", /tmp, /var/tmp or /dev/shm, not '%s'",
		    optarg);
}

static int apply_option(struct call *call, int key, const char *word, struct options *options)
{
	uint64_t port;

	switch (key) {
	case 'H':
		options->home = optarg;
		return 0;
	case 'p':
		if (!parse_u64(optarg, &port) || port > UINT16_MAX)
			return fail(call, -EINVAL, "--port takes a number up to 65535, not '%s'",
				    optarg);
		options->port = (uint16_t)port;
		return 0;
	case 's':
		options->scratch = optarg;
		return 0;
	case 'n':
		options->network = true;
		return 0;
	case 'e':
		options->exit_with_stdin = true;
		return 0;
	case 't':
		return choose_tools(call, options);
	case 'd':
		return choose_dialect(call, &options->settings);
	case 'x':
		return choose_noexec(call, &options->settings);
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	case 'V':
		puts("e2bfs-sandbox " E2BFS_VERSION);
		exit(EXIT_SUCCESS);
	case ':':
		return fail(call, -EINVAL, "%s needs a value; see --help", word);
	default:
		return fail(call, -EINVAL, "there is no option %s; see --help", word);
	}
}

static int read_token(struct call *call, struct settings *settings)
{
	const char *token = getenv("E2BFS_TOKEN");
	if (!token)
		token = "";

	/* HTTP drops white space around a header's value, such as the CR that a file left. */
	token += strspn(token, " \t\r\n");
	size_t length = strlen(token);
	while (length > 0 && strchr(" \t\r\n", token[length - 1]))
		length--;

	if (length == 0)
		return fail(call, -EINVAL,
			    "there is no access token; set E2BFS_TOKEN to a secret of your choice");
	if (length >= sizeof(settings->token) || strcspn(token, "\r\n") < length)
		return fail(call, -EINVAL, "E2BFS_TOKEN must be one line of under %zu bytes",
			    sizeof(settings->token));
	memcpy(settings->token, token, length);
	return 0;
}

static int parse(struct call *call, int argc, char **argv, struct options *options)
{
	for (;;) {
		const char *word = argv[optind];
		int key = getopt_long(argc, argv, "+:hV", known_options, NULL);
		if (key < 0)
			break;

		int r = apply_option(call, key, word, options);
		if (r < 0)
			return r;
	}
	if (optind < argc)
		return fail(call, -EINVAL, "'%s' is not an option; see --help", argv[optind]);
	if (!options->home)
		return fail(call, -EINVAL,
			    "the sandbox needs a home; give a directory with --home DIR");
	return read_token(call, &options->settings);
}

static int complain(const char *prefix, const char *sentence, int status)
{
	AUTO_BUF printable = { 0 };

	buf_add_printable(&printable, sentence, strlen(sentence));
	fprintf(stderr, "%s%s\n", prefix, buf_text(&printable));
	return status;
}

int main(int argc, char **argv)
{
	struct options options = { .port = ENVD_PORT };
	struct call call = { 0 };
	uint64_t control;

	if (argc == 3 && streq(argv[1], INSIDE_ARGUMENT) && parse_u64(argv[2], &control)) {
		int r = init_run(&call, (int)control);

		/* Other threads are still at work, so no exit handler may run. */
		_exit(r < 0 ? complain("", call_cause(&call, r), EXIT_FAILURE) : EXIT_SUCCESS);
	}

	if (parse(&call, argc, argv, &options) < 0)
		return complain("e2bfs-sandbox: ", call.why, EXIT_USAGE);

	int r = launch(&call, &options);
	return r < 0 ? complain("e2bfs-sandbox: ", call_cause(&call, r), EXIT_FAILURE)
		     : EXIT_SUCCESS;
}
