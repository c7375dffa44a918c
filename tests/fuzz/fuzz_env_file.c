/* Whatever parses must mean the same when it is written out again with quotes. */
#include "fuzz.h"

#include <e2bfs/base/env_file.h>
#include <e2bfs/base/text.h>

static void add_quoted(struct buf *text, const struct env_entry *entry)
{
	buf_printf(text, "export %s=\"", entry->key);
	for (const char *c = entry->value; *c; c++) {
		if (strchr("\"\\\r", *c))
			buf_putc(text, '\\');
		buf_putc(text, (char)(*c == '\r' ? 'r' : *c));
	}
	buf_puts(text, "\"\r\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_ENV_FILE file = { 0 };
	AUTO_ENV_FILE again = { 0 };
	AUTO_BUF text = { 0 };
	struct call call = { 0 };

	if (env_file_parse(&call, "env", (const char *)data, size, &file) < 0) {
		expect(starts_with(call.why, "env"));
		return 0;
	}

	for (size_t i = 0; i < file.count; i++)
		add_quoted(&text, &file.entries[i]);
	expect(env_file_parse(&call, "env", text.data, text.length, &again) == 0);
	expect(again.count == file.count);
	for (size_t i = 0; i < file.count; i++)
		expect(streq(again.entries[i].key, file.entries[i].key) &&
		       streq(again.entries[i].value, file.entries[i].value));
	return 0;
}
