/* What a sandbox says about its commands. */
#include "fuzz.h"

#include <e2bfs/e2b/command.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fields fields = { (const char *)data, (const char *)data + size };
	struct command_state state;

	for (int r; (r = command_parse_state(&fields, &state));) {
		if (r < 0)
			continue;
		expect(state.run && state.exit_code >= 0 && state.exit_code <= 255);
		expect(state.sizes[0] + state.sizes[1] <= INT64_MAX);
		expect((state.phase == COMMAND_FAILED) == (state.why[0] != '\0'));
	}
	return 0;
}
