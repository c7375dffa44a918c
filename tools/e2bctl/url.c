/* e2bctl url. */
#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>

#include "account.h"
#include "dialogue.h"
#include "e2bctl.h"

/* Gives the sandbox's info.json. Only without a mount does that take a key. */
static int describe(struct call *call, struct account *account, const char *id, json_object **out)
{
	AUTO_SANDBOX_INFO info = { 0 };

	int r = places_read_info(call, &account->places, id, out);
	if (r > 0 && streq(json_get_string(*out, "state", "gone"), "gone"))
		return control_refuse_unknown(call, id);
	if (r != 0)
		return r;

	r = account_connect(call, account);
	if (r == 0)
		r = account_look_up(call, account, id, &info);
	if (r == 0)
		*out = sandbox_info_describe_in_detail(&info, api_settings(account->api)->domain);
	return r;
}

static void tell_who_gets_in(const char *id, json_object *info, unsigned port)
{
	if (port == ENVD_PORT)
		log_info("that is envd's port, which wants its access token");
	else if (json_get_bool(info, "private"))
		log_info("the sandbox is private, so this address wants its traffic token: "
			 "`e2bctl forward %u` needs none",
			 port);
	else
		log_warning("anyone who has this address can reach the port: to close it, make the "
			    "sandbox with -o private");

	if (streq(json_get_string(info, "state", ""), "paused") &&
	    !json_get_bool(info, "auto_resume"))
		log_warning("sandbox %s is paused, so nothing answers until `e2bctl resume`", id);
}

int command_url(struct call *call, const char *chosen_mount, int argc, char **argv)
{
	AUTO_ACCOUNT account = { 0 };
	AUTO_JSON *info = NULL;
	const char *id = NULL;
	uint64_t port;

	if (next_option(argc, argv, "", (const struct option[]){ { 0 } }) != -1)
		return EXIT_USAGE;
	if (argc - optind < 1 || argc - optind > 2)
		return usage_error();
	if (!parse_u64(argv[optind], &port) || port < 1 || port > UINT16_MAX) {
		call_explain(call, "give a port from 1 to 65535, as in `e2bctl url 3000`");
		return bad_usage(call);
	}

	int r = account_choose_one(call, &account, chosen_mount, argv[optind + 1], &id);
	if (r == -EOPNOTSUPP)
		return fail(
			call, r,
			"only a sandbox of an account has public addresses: use `e2bctl forward "
			"%u`",
			(unsigned)port);
	if (r == 0)
		r = describe(call, &account, id, &info);
	if (r < 0)
		return r;

	AUTO_FREE char *url = public_port_url(id, json_get_string(info, "domain", ""), port);
	AUTO_FREE char *line = xasprintf("%s\n", url);
	r = print_output(call, line);
	tell_who_gets_in(id, info, port);
	return r;
}
