/* Any `build` file is taken, or refused with a sentence that names it. */
#include "fuzz.h"

#include <e2bfs/base/text.h>
#include <e2bfs/jobs/template.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEMPLATE_SETTINGS settings = { 0 };
	struct call call = { 0 };

	int r = template_settings_parse(&call, &settings, (const char *)data, size);
	expect(r == 0 || starts_with(call.why, "build"));
	return 0;
}
