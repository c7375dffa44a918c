/* USER and WORKDIR. */
#include "dockerfile_parser.h"

#include <ctype.h>
#include <inttypes.h>

#include <e2bfs/base/table.h>

#include "pattern.h"

#define ACCOUNT_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
#define LONGEST_ACCOUNT 32

/* The server knows a user by name alone, and expects a group of that name. This makes both, with
 * the IDs that Docker would find for $wanted. */
static const char stand_in_script[] =
	"set -e\n"
	"user=${wanted%%:*} group=${wanted#\"$user\"} group=${group#:}\n"
	"case ${user:=0} in\n"
	"*[!0-9]*) entry=$(getent passwd \"$user\") ||\n"
	"  { echo \"there is no user $user\" >&2; exit 1; } ;;\n"
	"*) entry=$(getent passwd \"$user\") || entry=::$user:0::/ ;;\n"
	"esac\n"
	"IFS=: read -r known _ uid gid _ home _ <<<\"$entry\"\n"
	"others=\n"
	"case $group in\n"
	"*[!0-9]*) entry=$(getent group \"$group\") ||\n"
	"  { echo \"there is no group $group\" >&2; exit 1; }\n"
	"  IFS=: read -r _ _ gid _ <<<\"$entry\" ;;\n"
	"?*) gid=$group ;;\n"
	"*) [[ -z $known ]] || others=$(id -G \"$known\" | cut -s -d' ' -f2- | tr ' ' ,) ;;\n"
	"esac\n"
	"getent group \"$name\" >/dev/null || groupadd -o -g \"$gid\" \"$name\"\n"
	"getent passwd \"$name\" >/dev/null ||\n"
	"  useradd -o -l -M -u \"$uid\" -g \"$gid\" -G \"$others\" \\\n"
	"    -d \"$home\" -s /bin/bash \"$name\"";

/* The account that USER or USER:GROUP comes to, or NULL. The caller owns it. */
static char *plain_account(const char *wanted)
{
	size_t length = strspn(wanted, ACCOUNT_CHARACTERS);
	const char *group = wanted + length + (wanted[length] == ':');
	AUTO_FREE char *user = xstrndup(wanted, length);

	if (wanted[length] && wanted[length] != ':')
		return NULL;
	if ((!*user || streq(user, "0") || streq(user, "root")) &&
	    (!*group || streq(group, "0") || streq(group, "root")))
		return xstrdup("root");
	if (strspn(user, "0123456789") == length || *user == '-' || (*group && !streq(group, user)))
		return NULL;
	return TAKE(user);
}

/* The caller owns the result. */
static char *stand_in_name(const char *wanted)
{
	AUTO_BUF name = { 0 };

	buf_puts(&name, "as-");
	for (const char *at = wanted; *at; at++) {
		if (*at == ':')
			buf_putc(&name, '-');
		else if (strchr(ACCOUNT_CHARACTERS, *at))
			buf_putc(&name, *at == '.' ? '_' : (char)tolower((unsigned char)*at));
	}
	if (name.length > LONGEST_ACCOUNT)
		return xasprintf("as-%016" PRIx64, hash_text(wanted, 0));
	return buf_take(&name);
}

static int add_stand_in(struct parser *parser, char **account)
{
	AUTO_BUF wanted = { 0 };
	AUTO_BUF script = { 0 };

	int r = expand_for_server(parser, parser->now->arguments, &wanted);
	if (r < 0)
		return r;
	if (!has_deferred(buf_text(&wanted)) &&
	    (strspn(wanted.data, ACCOUNT_CHARACTERS ":") != wanted.length || *wanted.data == '-'))
		return fail(parser->call, -EINVAL,
			    "'%.80s' is not a user: write a name or an ID, and perhaps :GROUP",
			    wanted.data);

	*account = stand_in_name(wanted.data);
	buf_printf(&script, "name=%s wanted=", *account);
	buf_add_for_script(&script, wanted.data);
	buf_printf(&script, "\n%s", stand_in_script);
	steps_add_script_for_root(parser->recipe->steps, script.data);
	remark(parser, NOTE,
	       "E2B takes only a user's name, so the account %s is made, with the IDs of %.80s",
	       *account, parser->now->arguments);
	return 0;
}

int parse_user(struct parser *parser)
{
	AUTO_BUF wanted = { 0 };

	int r = expand_with_defaults(parser, parser->now->arguments, &wanted);
	if (r < 0)
		return r;

	AUTO_FREE char *account = plain_account(buf_text(&wanted));
	if (!account && (r = add_stand_in(parser, &account)) < 0)
		return r;

	steps_add(parser->recipe->steps, "USER", account);
	free(parser->recipe->user);
	parser->recipe->user = TAKE(account);
	return 0;
}

static void follow_workdir(struct parser *parser, const char *path)
{
	AUTO_FREE char *before = TAKE(parser->workdir);

	if (has_deferred(path) || (*path != '/' && !before))
		return;
	AUTO_FREE char *joined = xasprintf("/%s/%s", *path == '/' ? "" : before, path);
	parser->workdir = path_clean(joined);
}

int parse_workdir(struct parser *parser)
{
	AUTO_BUF path = { 0 };
	AUTO_BUF text = { 0 };

	int r = expand_with_defaults(parser, parser->now->arguments, &path);
	if (r < 0)
		return r;

	const char *rest = buf_text(&path);
	buf_add_for_reading(&text, rest);
	/* Escaping would serve this step, but later ones put the path into scripts as it is. */
	if (strpbrk(rest, "\\\"`$"))
		return fail(
			parser->call, -EINVAL,
			"E2B cannot work in %.200s, since it has a $, \\, \" or `: use cd in a RUN",
			text.data);

	follow_workdir(parser, rest);
	for (char *name; (name = take_deferred_name(&rest)); free(name))
		remark(parser, WARNING,
		       "%.80s is not set in this file, and the server finds a WORKDIR without the "
		       "base image's ENV: set it after FROM, or write the path out",
		       name);
	steps_add(parser->recipe->steps, "WORKDIR", buf_text(&text));
	parser->has_workdir = true;
	return 0;
}
