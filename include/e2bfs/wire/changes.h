/* Requests that change files.
 * Threads: these are plain values. Texts are borrowed. */
#pragma once

#include <e2bfs/files/attributes.h>
#include <e2bfs/wire/locks.h>
#include <e2bfs/wire/looks.h>

/* REQUEST_STAGE writes to a stage: a hidden file that gathers new content until it is published or
 * dropped. The first request or change that names a stage without an ID makes it: in the directory
 * given, or in the spool if that may not be written. A stage outlives the guest, and is found
 * wherever its directory goes. One that was published or dropped is never made again.
 *
 * The arguments are a file_ref, a flag for "it is likely to replace a file", and then extents,
 * whose bytes are the body, which may be piped. The reply's head is the stage's file_id. These
 * requests run in any order, so they never overlap. */

#define MOST_EXTENTS 256

/* REQUEST_CHANGE. The arguments are a batch's head and then changes, each behind its terms. The
 * body has their payloads. The reply's body has an outcome for each change that was tried.
 *
 * Batches run one at a time, and each stops at its first failure. However often a batch is sent,
 * and whenever the guest is killed, each change is applied once. A batch that comes again gets the
 * same outcomes, though perhaps without their sightings. */

#define MOST_CHANGES 2048 /* In a batch. */

struct batch_head {
	uint64_t number; /* Each is higher than the last. */
	/* If not 0, wait for that batch, and try nothing unless all of it has succeeded. */
	uint64_t after;
	uint64_t settled; /* No batch up to this one is to be started or remembered. */
};

enum change_kind {
	CHANGE_MAKE,
	CHANGE_LINK,
	CHANGE_REMOVE,
	CHANGE_RENAME,
	CHANGE_PUBLISH,
	CHANGE_WRITE,
	CHANGE_APPEND,
	CHANGE_RESIZE,
	CHANGE_ALLOCATE,
	CHANGE_COPY,
	CHANGE_ATTRIBUTES,
	CHANGE_SET_XATTR,
	CHANGE_REMOVE_XATTR,
	CHANGE_SYNC,
	CHANGE_PIN,
	CHANGE_UNPIN,      /* Only `file.pin` counts. */
	CHANGE_DROP_STAGE, /* Succeeds if there is none. */
	CHANGE_SWEEP,
	CHANGE_UNLOCK,
	CHANGE_KINDS,
};

/* What a publication does if the name is taken. */
enum install {
	INSTALL_NEW,   /* EEXIST. */
	INSTALL_ADOPT, /* With no content, it leaves that file as it is. Else EEXIST. */
	/* It gives the content to the pinned file, or else to the one in the place, whatever its
	 * ID. That keeps its mode, owner, links, extended attributes and locks. */
	INSTALL_KEEP,
	INSTALLS,
};

struct change {
	enum change_kind kind;
	/* The subject. MAKE, REMOVE and RENAME use its place alone. */
	struct file_ref file;
	/* The mtime that e2bfs has shown for the content or the directories that this changes.
	 * They get it, unless they had a later one or are somebody else's. 0 leaves it to the
	 * sandbox's clock. */
	struct timespec time;
	size_t payload; /* Bytes of the body, for PUBLISH, WRITE and APPEND. */

	union {
		struct {
			struct new_node what;
			struct attribute_change attributes; /* Owner and times. */
			bool adopts; /* A directory that is there already may do. */
		} make;
		struct {
			struct place to;
		} link;
		struct {
			bool directory; /* This mount's stages do not keep it from going. */
		} remove;
		struct {
			struct place to;
			unsigned flags; /* RENAME_NOREPLACE or RENAME_EXCHANGE. */
		} rename;
		/* The file gets all of its new content or none, and is then the one under its pin.
		 * The content is the stage, cut or grown to the size, or else the payload. The
		 * stage goes in any case. */
		struct {
			enum install how;
			struct file_ref stage;
			off_t size;
			/* The mode and owner count only if the file is new. */
			struct attribute_change attributes;
		} publish;
		struct {
			struct wire_bytes extents;
		} write;
		struct {
			off_t size;
		} resize;
		struct {
			int mode;
			struct extent extent;
		} allocate;
		/* ESTALE if the source is short, or turns out to have been rewritten since it had
		 * this mtime and fingerprint. An mtime of 0 stands for the one that it has at the
		 * start. Holes stay holes where they can. */
		struct {
			struct file_ref source;
			struct timespec mtime;
			struct fingerprint fingerprint;
			struct extent from;
			off_t to;
		} copy;
		struct attribute_change attributes; /* All but the size. */
		struct {
			struct xattr pair;
			int flags;
		} xattr;
		struct {
			enum binding binding;
			mode_t mode; /* For BIND_NAME_OR_NEW. */
		} pin;
		struct {
			const char
				*mount_id; /* Its guest is dismissed, and all that it left goes. */
		} sweep;
		struct unlock unlock;
	};
};

enum {
	REPORT_SUBJECT = 1 << 0,
	REPORT_FINGERPRINT = 1 << 1,
	REPORT_DIRECTORIES = 1 << 2,
	ALL_REPORTS = (1 << 3) - 1,
};

struct change_terms {
	unsigned reports;
	uint64_t era; /* Of the locks under which it was made (locks.h), or 0. */
};

struct outcome {
	int error; /* If set, only `why` follows, which may be empty. */
	const char *why;
	uint64_t stamp; /* From after the change, as in a sighting. */

	/* With REPORT_SUBJECT: the file afterwards, unless it was removed; and if it was there
	 * before, its ctime then. After a rename it is the file that was moved. */
	struct sighting subject;
	struct timespec ctime_before;
	struct fingerprint fingerprint;
	/* With REPORT_DIRECTORIES: that of the subject's place, and that of `to`. */
	struct sighting directories[2];
};

void wire_batch_head(struct wire *wire, struct batch_head *head);
void wire_change_terms(struct wire *wire, struct change_terms *terms);
void wire_change(struct wire *wire, struct change *change);
void wire_outcome(struct wire *wire, struct outcome *outcome);
