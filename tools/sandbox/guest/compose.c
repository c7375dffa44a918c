/* POST /files/compose: joins files into a new one, and deletes them. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <e2bfs/base/text.h>

#include "files.h"
#include "paths.h"
#include "words.h"

static int add_source(struct request *request, json_object *name, const char *destination,
		      struct words *sources)
{
	if (!json_object_is_type(name, json_type_string))
		return refuse(request, -EINVAL,
			      "invalid request body: source_paths must hold strings");

	const char *given = json_object_get_string(name);
	AUTO_FREE char *path = NULL;
	struct stat st;

	int r = path_resolve(request, given, &path);
	if (r < 0)
		return r;
	if (streq(path, destination))
		return refuse(request, -EINVAL,
			      "source path \"%s\" cannot be the same as destination", given);
	if (stat(path, &st) < 0)
		return refuse(request, -ENOENT, "source file not found: %s", given);
	if (!S_ISREG(st.st_mode))
		return refuse(request, -EINVAL, "source path is not a regular file: %s", given);
	words_add(sources, path);
	return 0;
}

static int append_file(struct request *request, int to, const char *path)
{
	AUTO_CLOSE int from = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t copied = from < 0 ? -1 : 1;

	while (copied > 0)
		copied = sendfile(to, from, NULL, 1 << 30);
	if (copied < 0 && errno == ENOSPC)
		return refuse(request, -ENOSPC, "not enough disk space available");
	return copied < 0 ? refuse_errno(request, -EIO, "error composing source %s", path) : 0;
}

static int join(struct request *request, const struct words *sources, const char *destination)
{
	AUTO_FREE char *sibling = xasprintf("%s.%016" PRIx64 ".tmp", destination, random_u64());
	AUTO_CLOSE int fd = open(sibling, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0)
		return refuse_errno(request, -EIO, "error creating destination file: open %s",
				    sibling);

	int r = 0;
	for (size_t i = 0; i < sources->count && r == 0; i++)
		r = append_file(request, fd, sources->items[i]);
	if (r == 0 && (fchown(fd, request->account->id, request->account->id) < 0 ||
		       rename(sibling, destination) < 0))
		r = refuse_errno(request, -EIO, "error finalizing compose: rename %s", destination);
	if (r < 0)
		unlink(sibling);
	return r;
}

static int compose(struct request *request)
{
	AUTO_JSON *body = json_parse(request->body.data, request->body.length);
	json_object *names = json_get(body, "source_paths", json_type_array);
	const char *given = json_get_string(body, "destination", "");
	if (!names || json_object_array_length(names) == 0 || !given[0])
		return refuse(request, -EINVAL, "source_paths and destination are required");

	AUTO_FREE char *destination = NULL;
	AUTO_WORDS sources = { 0 };
	int r = files_choose_account(request, json_get_string(body, "username", NULL));
	if (r == 0)
		r = path_resolve(request, given, &destination);
	for (size_t i = 0; i < json_object_array_length(names) && r == 0; i++)
		r = add_source(request, json_object_array_get_idx(names, i), destination, &sources);
	if (r == 0)
		r = path_make_parents(request, destination);
	if (r == 0)
		r = join(request, &sources, destination);
	if (r < 0)
		return r;

	for (size_t i = 0; i < sources.count; i++)
		unlink(sources.items[i]);
	AUTO_JSON *entry = must_have(json_object_new_object());
	files_describe(destination, entry);
	return http_reply_json(request, 200, TYPE_JSON, entry);
}

int files_compose(struct request *request)
{
	request->on_end = compose;
	return 0;
}
