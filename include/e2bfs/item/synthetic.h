/* Parts for the files and directories that e2bfs makes up itself.
 * Threads: call from any thread. Callbacks run on the caller's, many at once. */
#pragma once

#include <math.h>

#include <e2bfs/item/mount.h>

/* A handle that reads a text, whatever size the file claims. Takes the buffer's content. */
struct handle *text_handle_new(struct buf *text);

/* Gets each line that is not blank, without a BOM or its line ending. An error fails the write, or
 * the close if the last line has no newline. */
typedef int line_action(struct call *call, void *context, const char *line);

/* A handle that acts on the lines written to it, and reads as `text`, which it takes unless NULL.
 */
struct handle *control_handle_new(line_action *act, void *context, struct buf *text);

/* A setattr for files with nothing to keep: it lets a shell truncate and touch them. */
int synthetic_setattr(struct call *call, struct item item, struct handle *handle,
		      const struct attribute_change *change, struct attributes *out);

/* A file like those in /proc. Embed it, fill it in, and leave it unchanged. */
struct synthetic_file {
	struct mount *mount;
	struct item owner; /* Optional. Held for as long as the file is. */
	/* Either may be NULL. read() makes the content, once for each open. */
	int (*read)(struct call *call, void *context, struct buf *text);
	line_action *write;
	void *context;
};

/* Borrowed: hold it to keep it. */
struct item synthetic_file_item(struct synthetic_file *file);

/* A name in a directory whose names never change. */
struct fixed_name {
	const char *name;
	mode_t type;
	struct item item; /* Borrowed. With the zero item, the name is missing. */
	bool unlisted;
};

/* The bodies of such a directory's operations, none of which waits. A subdirectory is entered with
 * attributes that are valid for no time, so that waiting for its true ones holds up no sibling. */
int fixed_lookup(struct call *call, const struct mount *mount, const struct fixed_name *names,
		 size_t count, const char *name, struct entry *out);
void fixed_list(const struct fixed_name *names, size_t count, struct listing *out);

/* mount_attributes() for an item whose attributes never change. */
struct attributes fixed_attributes(const struct mount *mount, struct item item, mode_t mode);
