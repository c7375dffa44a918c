#include <e2bfs/e2b/guest.h>

#include <limits.h>

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/fields.h>
#include <e2bfs/e2b/script.h>

#define PROBE_REPLY_LIMIT (64UL << 10)

extern const char guest_probe_sh[];

enum {
	USER,
	UID,
	GID,
	GROUPS,
	HOME,
	TOOLS,
	SPOOL,
	CONTROL,
	FIELD_COUNT
};

static bool is_plain_path(const char *path)
{
	return path[0] == '/' && strlen(path) < PATH_MAX / 2 && !strstr(path, "/../") &&
	       !ends_with(path, "/..");
}

static void parse_groups(const char *text, struct guest *guest)
{
	guest->groups = xcalloc(strlen(text) / 2 + 1, sizeof(gid_t));
	for (char *end;; text = end) {
		unsigned long gid = strtoul(text, &end, 10);
		if (end == text || (*end && *end != ' '))
			return;
		guest->groups[guest->group_count++] = (gid_t)gid;
	}
}

static bool parse_probe(const struct buf *output, struct guest *guest)
{
	struct fields fields = fields_of(output);
	const char *field[FIELD_COUNT];
	uint64_t uid, gid;

	for (size_t i = 0; i < FIELD_COUNT; i++)
		if (!(field[i] = fields_next(&fields)))
			return false;
	if (!parse_u64(field[UID], &uid) || !parse_u64(field[GID], &gid) ||
	    !is_plain_path(field[HOME]) || !is_plain_path(field[SPOOL]) ||
	    !is_plain_path(field[CONTROL]))
		return false;

	*guest = (struct guest){
		.user = xstrdup(field[USER]),
		.uid = (uid_t)uid,
		.gid = (gid_t)gid,
		.home = xstrdup(field[HOME]),
		.gnu_tools = streq(field[TOOLS], "gnu"),
		.spool = xstrdup(field[SPOOL]),
		.control = xstrdup(field[CONTROL]),
	};
	parse_groups(field[GROUPS], guest);
	return true;
}

int guest_probe(struct call *call, struct envd *envd, struct guest *guest)
{
	AUTO_BUF script = { 0 };
	AUTO_BUF output = { 0 };

	script_begin(&script, guest_probe_sh);
	script_call(&script, "probe", NULL);
	int r = script_run(call, envd, &script, &output, PROBE_REPLY_LIMIT);
	if (r < 0)
		return r;
	if (!parse_probe(&output, guest))
		return fail(call, -EPROTO, "the sandbox's description of itself makes no sense");
	return 0;
}

void guest_free(struct guest *guest)
{
	free(guest->user);
	free(guest->groups);
	free(guest->home);
	free(guest->spool);
	free(guest->control);
	*guest = (struct guest){ 0 };
}

bool guest_in_group(const struct guest *guest, gid_t gid)
{
	for (size_t i = 0; i < guest->group_count; i++)
		if (guest->groups[i] == gid)
			return true;
	return gid == guest->gid;
}
