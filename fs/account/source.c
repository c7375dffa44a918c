#include <e2bfs/tree/source.h>

#include <strings.h>

#include <e2bfs/base/text.h>

/* A kind is chosen by what stands before the first colon, in any letter case. */
static const struct {
	const char *word;
	source_opener *open;
} kinds[] = {
	{ "local", local_source_open },     { "http", direct_source_open },
	{ "https", direct_source_open },    { "new", new_source_open },
	{ "account", account_source_open },
};

int source_open(struct call *call, struct mount *mount, const char *text, struct source **out)
{
	AUTO_FREE char *word = xstrndup(text, strcspn(text, ":"));

	if (mount->options.creation && strcasecmp(word, "new") != 0)
		return fail(call, -EINVAL,
			    "metadata, env_file, no_internet, private, auto_resume and volume "
			    "are options for a new sandbox: leave them out, or mount new");
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (strcasecmp(word, kinds[i].word) == 0)
			return kinds[i].open(call, mount, text, out);
	return sandbox_source_open(call, mount, text, out);
}
