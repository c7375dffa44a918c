/* No record that is accepted can name anything but a child of its directory. */
#include "fuzz.h"

#include <limits.h>

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/status.h>

static void read_all(const char *text, size_t length)
{
	struct status_reader reader = { text, text + length };
	struct status_record record;

	while (status_read(&(struct call){ 0 }, &reader, &record) > 0) {
		expect(reader.at <= reader.end);
		expect(!strchr(record.name, '/') && record.status.size >= 0);
		expect(!record.depth ||
		       (record.name[0] && !streq(record.name, ".") && !streq(record.name, "..")));
		expect(!record.target || (record.target[0] && strlen(record.target) < PATH_MAX));
		expect(record.status.mtime.tv_nsec >= 0 &&
		       record.status.mtime.tv_nsec < 1000000000);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF headed = { 0 };

	/* A sound start gets a short run as far as the name. */
	buf_puts(&headed, "1,l777,1,1,1,0,0,1,0,1,1,");
	buf_add(&headed, data, size);
	read_all(headed.data, headed.length);
	read_all((const char *)data, size);
	return 0;
}
