#include <e2bfs/item/synthetic.h>

#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define LONGEST_LINE (2 * PATH_MAX)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct text_handle {
	struct handle handle;
	struct buf text;
	line_action *act;
	void *context;

	pthread_mutex_t lock;
	struct buf line; /* Written, and not yet ended. */
};

static struct text_handle *text_handle_of(struct handle *handle)
{
	return CONTAINER_OF(handle, struct text_handle, handle);
}

static ssize_t read_text(struct call *call, struct handle *handle, char *buffer, size_t size,
			 off_t offset)
{
	const struct buf *text = &text_handle_of(handle)->text;

	if ((size_t)offset >= text->length)
		return 0;
	size = MIN(size, text->length - offset);
	memcpy(buffer, text->data + offset, size);
	return (ssize_t)size;
}

static int end_line(struct call *call, struct text_handle *control)
{
	size_t length = control->line.length;
	AUTO_FREE char *line = buf_take(&control->line);

	if (strlen(line) != length)
		return fail(call, -EINVAL, "a control file takes lines of UTF-8 text, with no NUL");
	if (ends_with(line, "\r"))
		line[length - 1] = '\0';

	const char *start = line + (starts_with(line, BYTE_ORDER_MARK) ? 3 : 0);
	if (start[strspn(start, " \t")])
		return control->act(call, control->context, start);
	return 0;
}

static int write_lines(struct call *call, struct handle *handle, const char *bytes, size_t size,
		       off_t offset, bool append)
{
	struct text_handle *control = text_handle_of(handle);

	if (!control->act)
		return -EPERM;

	LOCKED(&control->lock);
	for (size_t at = 0; at < size; at++) {
		int r = 0;
		if (bytes[at] == '\n')
			r = end_line(call, control);
		else if (control->line.length < LONGEST_LINE)
			buf_putc(&control->line, bytes[at]);
		else
			r = fail(call, -EINVAL, "a control file takes lines of %d bytes at most",
				 LONGEST_LINE);
		if (r < 0) {
			buf_free(&control->line);
			return r;
		}
	}
	return 0;
}

static int flush_line(struct call *call, struct handle *handle)
{
	struct text_handle *control = text_handle_of(handle);

	LOCKED(&control->lock);
	if (control->line.length)
		return end_line(call, control);
	return 0;
}

static void release_text(struct call *call, struct handle *handle)
{
	struct text_handle *control = text_handle_of(handle);

	buf_free(&control->text);
	buf_free(&control->line);
	free(control);
}

struct handle *control_handle_new(line_action *act, void *context, struct buf *text)
{
	static const struct handle_ops ops = {
		.read = read_text,
		.write = write_lines,
		.flush = flush_line,
		.release = release_text,
	};
	struct text_handle *control = NEW(struct text_handle);

	control->handle = (struct handle){ .ops = &ops, .direct = true };
	control->act = act;
	control->context = context;
	pthread_mutex_init(&control->lock, NULL);
	if (text) {
		control->text = *text;
		*text = (struct buf){ 0 };
	}
	return &control->handle;
}

struct handle *text_handle_new(struct buf *text)
{
	return control_handle_new(NULL, NULL, text);
}

int synthetic_setattr(struct call *call, struct item item, struct handle *handle,
		      const struct attribute_change *change, struct attributes *out)
{
	if (change->fields & (SET_MODE | SET_UID | SET_GID))
		return -EPERM;
	return item.ops->getattr(call, item, out);
}

struct attributes fixed_attributes(const struct mount *mount, struct item item, mode_t mode)
{
	struct attributes attributes = mount_attributes(mount, item, mode, 0);

	attributes.valid_for = INFINITY;
	return attributes;
}

static void hold_file(struct item item)
{
	item_hold(((struct synthetic_file *)item.object)->owner);
}

static void drop_file(struct item item)
{
	item_drop(((struct synthetic_file *)item.object)->owner);
}

static int getattr_file(struct call *call, struct item item, struct attributes *out)
{
	const struct synthetic_file *file = item.object;
	mode_t mode = S_IRUSR | (file->write ? S_IWUSR : 0);

	*out = mount_attributes(file->mount, item, S_IFREG | mode, 0);
	return 0;
}

static int open_file(struct call *call, struct item item, int flags, struct handle **out)
{
	const struct synthetic_file *file = item.object;
	AUTO_BUF text = { 0 };

	if ((flags & O_ACCMODE) != O_RDONLY && !file->write)
		return -EACCES;
	if ((flags & O_ACCMODE) != O_WRONLY && file->read) {
		int r = file->read(call, file->context, &text);
		if (r < 0)
			return r;
	}
	*out = control_handle_new(file->write, file->context, &text);
	return 0;
}

struct item synthetic_file_item(struct synthetic_file *file)
{
	static const struct item_ops ops = {
		.hold = hold_file,
		.drop = drop_file,
		.getattr = getattr_file,
		.setattr = synthetic_setattr,
		.open = open_file,
	};

	return (struct item){ .ops = &ops, .object = file };
}

int fixed_lookup(struct call *call, const struct mount *mount, const struct fixed_name *names,
		 size_t count, const char *name, struct entry *out)
{
	for (const struct fixed_name *fixed = names; fixed < names + count; fixed++) {
		if (!fixed->item.ops || !streq(fixed->name, name))
			continue;

		out->permanent = true;
		if (!S_ISDIR(fixed->type))
			return item_enter(call, fixed->item, out);
		out->attributes = mount_attributes(mount, fixed->item, S_IFDIR | 0700, 0);
		out->item = item_hold(fixed->item);
		return 0;
	}
	return -ENOENT;
}

void fixed_list(const struct fixed_name *names, size_t count, struct listing *out)
{
	for (const struct fixed_name *fixed = names; fixed < names + count; fixed++)
		if (fixed->item.ops && !fixed->unlisted)
			listing_add(out, fixed->name, item_inode(fixed->item), fixed->type);
}
