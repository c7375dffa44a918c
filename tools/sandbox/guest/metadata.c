#include "metadata.h"

#include <sys/xattr.h>

#include <e2bfs/base/text.h>

#define PREFIX "user.e2b."
#define LONGEST 4096

void metadata_store(int fd, json_object *metadata)
{
	char names[LONGEST];
	ssize_t length = flistxattr(fd, names, sizeof(names));

	for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1)
		if (starts_with(names + at, PREFIX))
			fremovexattr(fd, names + at);

	json_object_object_foreach(metadata, key, value) {
		AUTO_FREE char *name = xasprintf(PREFIX "%s", key);

		fsetxattr(fd, name, json_object_get_string(value),
			  (size_t)json_object_get_string_len(value), 0);
	}
}

void metadata_describe(const char *path, json_object *entry)
{
	json_object *metadata = NULL;
	char names[LONGEST];
	ssize_t length = listxattr(path, names, sizeof(names));

	for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
		char value[LONGEST + 1] = "";

		if (!starts_with(names + at, PREFIX) ||
		    getxattr(path, names + at, value, LONGEST) < 0)
			continue;
		if (!metadata)
			metadata = json_set_object(entry, "metadata");
		json_set_string(metadata, names + at + strlen(PREFIX), value);
	}
}
