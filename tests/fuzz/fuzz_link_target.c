/* Whatever a link says, the target that is shown cannot climb out of files/. */
#include "fuzz.h"

#include <e2bfs/base/text.h>
#include <e2bfs/tree/link_target.h>

#define ROOT "/mnt/files"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const links[] = { "/link", "/a/link", "/a/b/link" };
	AUTO_FREE char *target = xstrndup(size ? (const char *)data : "", size);

	for (size_t depth = 0; depth < COUNT_OF(links); depth++) {
		AUTO_BUF shown = { 0 };
		link_target_confine(&shown, ROOT, links[depth], target);

		bool absolute = shown.data[0] == '/';
		expect(!absolute || streq(shown.data, ROOT) || starts_with(shown.data, ROOT "/"));

		/* Any name may be a link to the root, from where no step up is safe. */
		size_t safe_steps = absolute ? 0 : depth;
		for (char *rest = shown.data, *name; (name = strsep(&rest, "/"));) {
			if (streq(name, ".."))
				expect(safe_steps-- > 0);
			else if (*name && !streq(name, "."))
				safe_steps = 0;
		}
	}
	return 0;
}
