#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <math.h>
#include <strings.h>

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/creation.h>

#define MIB (1ULL << 20)
#define LEAST_MEMORY (8 * MIB)
#define LEAST_LOG_CACHE MIB
#define LONGEST_TIME (366 * 86400.0)

const char options_help[] =
	"usage: e2bfs [-f] [-d] [-o OPTION,...] SOURCE MOUNTPOINT\n"
	"\n"
	"Mounts a sandbox: its files in files/ and home, its jobs in commands/ and code/.\n"
	"\n"
	"SOURCE\n"
	"  local, local:DIR            a sandbox on this machine; no account needed\n"
	"  new, new:TEMPLATE           a new E2B sandbox, whose ID is printed\n"
	"  new:SNAPSHOT                the same, from what \"e2bctl snapshot\" printed\n"
	"  SANDBOX_ID                  that sandbox of the account (E2B_API_KEY)\n"
	"  account, account:KEY=VALUE  every sandbox [with that metadata], as sandboxes/ID/\n"
	"  http://..., https://...     an envd, whose token is in E2BFS_TOKEN\n"
	"\n"
	"  -f, --foreground            stay in the foreground, and log to standard error\n"
	"  -d, --debug                 the same, and log every request\n"
	"  -h, --help; -V, --version\n"
	"\n"
	"OPTION\n"
	"  user=NAME                   whose permissions apply (the template's user)\n"
	"  writeback                   do not wait for each change; sync reports failures\n"
	"  exclusive                   decide every O_EXCL create in the sandbox at once\n"
	"  no_events                   have the sandbox push no changes; they show by age\n"
	"  local_locks                 keep flock and fcntl locks within the mount\n"
	"  cache_timeout=SECONDS       how soon the sandbox's own changes show (1)\n"
	"  memory=SIZE                 all data buffers together (64M)\n"
	"  compress=auto|never         compress what gets there sooner that way (auto)\n"
	"  delta=auto|never            send only what changed in a replaced file (auto)\n"
	"  log_cache=SIZE              local disk for the output of jobs (1G)\n"
	"  outage=SECONDS|forever      how long calls wait with no progress (300)\n"
	"  keepalive=busy|always|never when to extend the sandbox's life (busy)\n"
	"  timeout=SECONDS             how far ahead to extend it (300)\n"
	"  wake                        let a call resume a paused sandbox, and wait for it\n"
	"  rollover, no_rollover       pause and resume at the plan's cap (if new made it)\n"
	"  code_url=URL                where the code interpreter is\n"
	"  network                     give a local sandbox this machine's network\n"
	"  raw_symlinks                let links lead out of the mount\n"
	"  log=FILE                    log there, not to syslog\n"
	"  ro, noexec, allow_other, allow_root, auto_unmount, ...   as for any FUSE mount\n"
	"\n"
	"OPTION, for new\n"
	"  metadata=KEY=VALUE          label it, for account:KEY=VALUE; may be repeated\n"
	"  env_file=FILE               give its commands these variables\n"
	"  no_internet                 let it reach no other machine\n"
	"  private                     close the public addresses of its ports\n"
	"  auto_resume                 let any client's request resume it\n"
	"  volume=NAME:PATH            mount a volume of the team in it; may be repeated\n"
	"\n"
	"Unmount with \"e2bctl unmount\". See e2bfs(1).\n";

/* In these lists, a name that ends in "=" or "-" stands for all that begin with it. */
static const char *const for_libfuse[] = {
	"allow_other", "allow_root", "async",       "atime",        "auto_unmount", "dirsync",
	"exec",        "noatime",    "noexec",      "ro",           "rw",           "sync",
	"context=",    "fscontext=", "defcontext=", "rootcontext=", NULL,
};

/* Those meant for mount(8) or systemd, and those that we always decide ourselves. */
static const char *const without_effect[] = {
	"_netdev",    "auto",       "comment=",    "default_permissions",
	"defaults",   "dev",        "group",       "lazytime",
	"noauto",     "nodev",      "nodiratime",  "nofail",
	"nolazytime", "norelatime", "nosuid",      "nouser",
	"owner",      "relatime",   "strictatime", "subtype=",
	"suid",       "user",       "users",       "x-",
	"X-",         NULL,
};

static bool is_among(const char *option, const char *const *names)
{
	for (; *names; names++)
		if (ends_with(*names, "=") || ends_with(*names, "-") ? starts_with(option, *names)
								     : streq(option, *names))
			return true;
	return false;
}

static bool parse_seconds(const char *text, double least, double *out)
{
	char *end;

	*out = strtod(text, &end);
	return end != text && (!*end || streq(end, "s")) && *out >= least && *out <= LONGEST_TIME;
}

static bool set_user(struct options *options, const char *value)
{
	options->mount.user = value;
	return *value;
}

static bool set_cache_timeout(struct options *options, const char *value)
{
	return parse_seconds(value, 0, &options->mount.cache_timeout);
}

static bool set_memory(struct options *options, const char *value)
{
	return parse_size(value, &options->mount.memory) && options->mount.memory >= LEAST_MEMORY;
}

static bool set_log_cache(struct options *options, const char *value)
{
	return parse_size(value, &options->mount.log_cache) &&
	       options->mount.log_cache >= LEAST_LOG_CACHE;
}

static bool parse_auto_or_never(const char *text, bool *out)
{
	*out = strcasecmp(text, "auto") == 0;
	return *out || strcasecmp(text, "never") == 0;
}

static bool set_compress(struct options *options, const char *value)
{
	return parse_auto_or_never(value, &options->mount.compresses);
}

static bool set_delta(struct options *options, const char *value)
{
	return parse_auto_or_never(value, &options->mount.deltas);
}

static bool set_outage(struct options *options, const char *value)
{
	options->mount.outage = INFINITY;
	return strcasecmp(value, "forever") == 0 || parse_seconds(value, 0, &options->mount.outage);
}

static bool set_keepalive(struct options *options, const char *value)
{
	static const char *const words[] = {
		[KEEPALIVE_BUSY] = "busy",
		[KEEPALIVE_ALWAYS] = "always",
		[KEEPALIVE_NEVER] = "never",
	};

	for (size_t i = 0; i < COUNT_OF(words); i++) {
		options->mount.keepalive = i;
		if (strcasecmp(value, words[i]) == 0)
			return true;
	}
	return false;
}

static bool set_timeout(struct options *options, const char *value)
{
	double seconds;

	if (!parse_seconds(value, 1, &seconds))
		return false;
	options->mount.timeout = (unsigned)ceil(seconds);
	return true;
}

static bool set_code_url(struct options *options, const char *value)
{
	options->mount.code_url = value;
	return starts_with(value, "http://") || starts_with(value, "https://");
}

static bool set_log(struct options *options, const char *value)
{
	options->log = value;
	return *value;
}

static const struct setting {
	const char *name;
	bool (*set)(struct options *options, const char *value);
	const char *expected;
} settings[] = {
	{ "user", set_user, "the name of a user in the sandbox" },
	{ "cache_timeout", set_cache_timeout, "seconds, from 0 to a year" },
	{ "memory", set_memory, "a size of 8M or more, such as 64M or 1G" },
	{ "log_cache", set_log_cache, "a size of 1M or more, such as 500M or 10G" },
	{ "compress", set_compress, "auto or never" },
	{ "delta", set_delta, "auto or never" },
	{ "outage", set_outage, "seconds, from 0 to a year, or forever" },
	{ "keepalive", set_keepalive, "busy, always or never" },
	{ "timeout", set_timeout, "seconds, from 1 to a year" },
	{ "code_url", set_code_url, "a URL that begins with http:// or https://" },
	{ "log", set_log, "the name of a file" },
};

static bool *flag_named(struct options *options, const char *name)
{
	const struct {
		const char *name;
		bool *value;
	} flags[] = {
		{ "debug", &options->debug },
		{ "exclusive", &options->mount.exclusive },
		{ "local_locks", &options->mount.local_locks },
		{ "network", &options->mount.network },
		{ "no_events", &options->mount.no_events },
		{ "raw_symlinks", &options->mount.raw_symlinks },
		{ "wake", &options->mount.wake },
		{ "writeback", &options->mount.writeback },
	};

	for (size_t i = 0; i < COUNT_OF(flags); i++)
		if (streq(name, flags[i].name))
			return flags[i].value;
	return NULL;
}

static void pass_to_libfuse(struct options *options, const char *option)
{
	for (; *option; option++) {
		if (*option == ',' || *option == '\\')
			buf_putc(&options->fuse, '\\');
		buf_putc(&options->fuse, *option);
	}
	buf_putc(&options->fuse, ',');
}

static int apply_setting(struct call *call, struct options *options, const char *option)
{
	const char *equals = strchrnul(option, '=');
	AUTO_FREE char *name = xstrndup(option, equals - option);

	for (const struct setting *setting = settings; setting < settings + COUNT_OF(settings);
	     setting++)
		if (streq(name, setting->name))
			return *equals && setting->set(options, equals + 1)
				       ? 0
				       : fail(call, -EINVAL, "-o %s= takes %s", name,
					      setting->expected);
	if (flag_named(options, name) || streq(name, "rollover") || streq(name, "no_rollover"))
		return fail(call, -EINVAL, "-o %s takes no value: give it or leave it out", name);
	/* The value is not repeated, since it may be a secret. */
	return fail(call, -EINVAL, "there is no option \"%s\": e2bfs --help lists them", name);
}

static int apply(struct call *call, struct options *options, const char *option)
{
	bool *flag = flag_named(options, option);

	int r = creation_add_option(call, option, &options->mount.creation);
	if (r != 0)
		return r < 0 ? r : 0;
	options->mount.shared |= streq(option, "allow_other") || streq(option, "allow_root");
	if (flag)
		*flag = true;
	else if (streq(option, "rollover"))
		options->mount.rollover = ROLLOVER_ALWAYS;
	else if (streq(option, "no_rollover"))
		options->mount.rollover = ROLLOVER_NEVER;
	else if (is_among(option, for_libfuse))
		pass_to_libfuse(options, option);
	else if (*option && !is_among(option, without_effect))
		return apply_setting(call, options, option);
	return 0;
}

/* Cuts the next option from a list. A backslash or double quotes protect a comma; the quotes of a
 * security context are the kernel's, and stay. */
static char *next_option(char **rest)
{
	char *start = *rest + strspn(*rest, " \t"), *in = start, *out = start;
	bool quoted = false, keep_quotes = is_among(start, for_libfuse);

	for (; *in && (*in != ',' || quoted); in++) {
		if (*in == '"')
			quoted = !quoted;
		if (*in == '\\' && in[1])
			*out++ = *++in;
		else if (*in != '"' || keep_quotes)
			*out++ = *in;
	}
	*rest = *in ? in + 1 : NULL;
	while (out > start && isspace((unsigned char)out[-1]))
		out--;
	*out = '\0';
	return start;
}

static int apply_list(struct call *call, struct options *options, const char *list)
{
	char *rest = xstrdup(list);
	int r = 0;

	buf_add(&options->copies, &rest, sizeof(rest));
	while (rest && r == 0)
		r = apply(call, options, next_option(&rest));
	return r;
}

static int apply_flag(struct call *call, struct options *options, int flag, const char *word)
{
	switch (flag) {
	case 'o':
		return apply_list(call, options, optarg);
	case 'f':
		options->foreground = true;
		return 0;
	case 'd':
		options->debug = true;
		return 0;
	case 'h':
		options->help = true;
		return 0;
	case 'V':
		options->version = true;
		return 0;
	case ':':
		return fail(call, -EINVAL, "-o needs a list of options: see e2bfs --help");
	default:
		if (optopt)
			return fail(call, -EINVAL, "there is no flag -%c: see e2bfs --help",
				    optopt);
		return fail(call, -EINVAL, "there is no flag %.*s: see e2bfs --help",
			    (int)strcspn(word, "="), word);
	}
}

int options_parse(struct call *call, int argc, char **argv, struct options *options)
{
	static const struct option flags[] = {
		{ "debug", no_argument, NULL, 'd' },
		{ "foreground", no_argument, NULL, 'f' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};

	*options = (struct options){
		.mount.cache_timeout = 1,
		.mount.memory = 64 * MIB,
		.mount.log_cache = 1024 * MIB,
		.mount.compresses = true,
		.mount.deltas = true,
		.mount.outage = 300,
		.mount.keepalive = KEEPALIVE_BUSY,
		.mount.timeout = 300,
	};
	optind = 0;
	for (int flag; (flag = getopt_long(argc, argv, ":dfho:V", flags, NULL)) != -1;) {
		int r = apply_flag(call, options, flag, argv[optind - 1]);
		if (r < 0)
			return r;
	}
	if (options->help || options->version)
		return 0;
	if (argc - optind != 2)
		return fail(call, -EINVAL,
			    "give a source and a mount point, as in \"e2bfs local mnt\": see e2bfs "
			    "--help");

	options->source = argv[optind];
	options->mountpoint = argv[optind + 1];
	if (options->debug) {
		options->foreground = true;
		pass_to_libfuse(options, "debug");
	}
	return 0;
}

void options_free(struct options *options)
{
	for (size_t i = 0; i < options->copies.length / sizeof(char *); i++)
		free(((char **)options->copies.data)[i]);
	json_object_put(options->mount.creation);
	buf_free(&options->copies);
	buf_free(&options->fuse);
}
