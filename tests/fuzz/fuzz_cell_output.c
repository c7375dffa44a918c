/* An interpreter's reply must decode to the same, whole or a byte at a time. */
#include "fuzz.h"

#include "../unit/cell_summary.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct log_store *store;
	static struct chunk_log *keeps_the_file_open;
	AUTO_BUF whole = { 0 };
	AUTO_BUF bytewise = { 0 };

	if (!store) {
		store = log_store_new(1 << 20);
		keeps_the_file_open = chunk_log_new(store);
		expect(chunk_log_append(&(struct call){ 0 }, keeps_the_file_open, "x", 1) == 0);
	}

	summarise_reply(store, (const char *)data, size, size, &whole);
	summarise_reply(store, (const char *)data, size, 1, &bytewise);
	expect(whole.length == bytewise.length && !memcmp(whole.data, bytewise.data, whole.length));
	return 0;
}
