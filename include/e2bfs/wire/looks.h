/* Requests that ask about files, and change nothing.
 * Threads: these are plain values. Texts are borrowed. */
#pragma once

#include <sys/statvfs.h>

#include <e2bfs/wire/files.h>

/* REQUEST_LOOK. The arguments are a number of spare entries, and then items. The reply's body has a
 * view for each item, in order, each followed by those of the directories below it. */

#define MOST_LOOK_ITEMS 4096
#define MOST_ENTRIES 500000
#define DEEPEST_VIEW 16

struct look_item {
	struct place place; /* With `lists`, it has no name. */
	bool lists;
	uint64_t digest;     /* The sum of entry_digest() over the entries that e2bfs has. */
	size_t most_entries; /* Names are counted before any is looked at. */
	/* Entries are sent only if all of them fit among those that are still spare. */
	bool optional;
	/* Directories below it on the same mount are listed too, depth first, as optional. */
	bool descends;
};

enum coverage {
	COVERAGE_NONE,
	COVERAGE_NAME,      /* The entry that was asked for follows, if there is one. */
	COVERAGE_ALL,       /* All entries follow. */
	COVERAGE_UNCHANGED, /* They have the item's digest. */
	COVERAGE_TOO_MANY,
	COVERAGES,
};

/* With COVERAGE_NAME or COVERAGE_ALL, entries follow, and then one with an empty name. */
struct view {
	unsigned depth;   /* 0 for an item. */
	const char *name; /* Else, its name in the last view that was one less deep. */
	int error; /* Why there is COVERAGE_NONE, or 0. ESTALE if there is no such directory. */
	/* Of the directory, if it was found. Its stamp is from before the entries were read. */
	struct sighting sighting;
	enum coverage coverage;
};

struct view_entry {
	const char *name;
	struct sighting sighting;
};

void wire_look_item(struct wire *wire, struct look_item *item);
void wire_view(struct wire *wire, struct view *view);
void wire_view_entry(struct wire *wire, struct view_entry *entry);

/* Covers all but the atime. It is 0 for a hidden name. */
uint64_t entry_digest(const char *name, const struct file_status *status);

/* REQUEST_XATTRS. The argument is a file_ref. The reply's body has those that is_shared_xattr()
 * allows and the user may read, in LONGEST_XATTRS at most. */

#define LONGEST_XATTRS (1UL << 20)

struct xattr {
	const char *name;
	struct wire_bytes value;
};

void wire_xattr(struct wire *wire, struct xattr *xattr);

/* REQUEST_SPACE. The argument is a directory_ref, and the reply's head is this. */
void wire_space(struct wire *wire, struct statvfs *space);

/* REQUEST_MOUNTS. The reply's body has the user's other mounts, of any release, that have left
 * something in the sandbox. */
struct other_mount {
	const char *id;
	struct timespec last_used;
};

void wire_other_mount(struct wire *wire, struct other_mount *mount);
