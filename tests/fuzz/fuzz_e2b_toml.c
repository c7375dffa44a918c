/* Any e2b.toml is refused with its line, or gives settings that are UTF-8. The same text, taken for
 * credentials, is taken or refused with its name. */
#include "fuzz.h"

#include "../../fs/jobs/templates/e2b_toml.h"
#include "../../fs/jobs/templates/registry.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	AUTO(e2b_toml_free) struct e2b_toml toml = { 0 };
	AUTO(registry_login_free) struct registry_login login = { 0 };
	struct call call = { 0 };

	if (e2b_toml_parse(&call, "T", text, &toml) < 0)
		expect(starts_with(call.why, "T:") && strtol(call.why + 2, NULL, 10) > 0);
	else
		expect(is_utf8(toml.settings.start_command ?: ""));

	if (registry_login_parse(&call, "gcr.io/a", "FILE", text, &login) < 0)
		expect(strstr(call.why, "FILE"));
	else
		expect(login.request);
	return 0;
}
