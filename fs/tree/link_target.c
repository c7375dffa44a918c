#include <e2bfs/tree/link_target.h>

#include <e2bfs/base/text.h>

/* Steps over slashes to the next name, and gives its length; 0 at the end. */
static size_t next_name(const char **path)
{
	*path += strspn(*path, "/");
	return strcspn(*path, "/");
}

static bool is_dots(const char *name, size_t length, size_t count)
{
	return length == count && strspn(name, ".") == count;
}

static size_t count_names(const char *path)
{
	size_t count = 0;

	for (size_t length; (length = next_name(&path)); path += length)
		count++;
	return count;
}

/* Leading ".." climb through real directories, so they can be counted. After any other name, which
 * may be a link, there is no telling where ".." leads. */
static bool stays_inside(const char *target, size_t depth)
{
	bool descended = false;

	if (target[0] == '/')
		return false;
	for (size_t length; (length = next_name(&target)); target += length) {
		if (!is_dots(target, length, 2))
			descended |= !is_dots(target, length, 1);
		else if (descended || depth-- == 0)
			return false;
	}
	return true;
}

static void climb(struct buf *out, size_t floor)
{
	if (out->length > floor)
		buf_truncate(out, strrchr(out->data, '/') - out->data);
}

static void descend(struct buf *out, size_t floor, const char *path)
{
	for (size_t length; (length = next_name(&path)); path += length) {
		if (is_dots(path, length, 2)) {
			climb(out, floor);
		} else if (!is_dots(path, length, 1)) {
			buf_putc(out, '/');
			buf_add(out, path, length);
		}
	}
}

void link_target_confine(struct buf *out, const char *root, const char *path, const char *target)
{
	size_t names = count_names(path);

	if (names && stays_inside(target, names - 1)) {
		buf_puts(out, target);
		return;
	}

	buf_puts(out, root);
	size_t floor = out->length;
	if (target[0] != '/') {
		descend(out, floor, path);
		climb(out, floor);
	}
	descend(out, floor, target);
}

const char *link_target_release(const char *root, const char *target)
{
	if (!starts_with(target, root))
		return target;

	const char *rest = target + strlen(root);
	return *rest == '/' ? rest : *rest ? target : "/";
}
