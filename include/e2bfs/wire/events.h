/* Requests that hear of changes in the sandbox.
 *
 * The guest writes what inotify tells it into a journal of bounded length. Both requests give news
 * from there: each piece is a bookmark, and then events. The next request brings the last bookmark,
 * so a broken stream loses and repeats nothing. What the journal no longer has is EVENT_OVERFLOW.
 *
 * Threads: these are plain values. Texts are borrowed. */
#pragma once

#include <e2bfs/files/event_kind.h>
#include <e2bfs/wire/files.h>

struct bookmark {
	uint64_t journal; /* Another for each. 0 asks for the beginning of whichever there is. */
	uint64_t next;
};

void wire_bookmark(struct wire *wire, struct bookmark *bookmark);

/* REQUEST_EVENTS tells what others do in the directories that the guest has told of, as many as it
 * can watch. The arguments are a bookmark and a flag. With the flag, directory_refs follow: these
 * are watched in preference to all others, in place of those that were. The reply's head is the
 * number of them that cannot be. */

#define MOST_FAVOURITES 16384
#define MOST_EVENTS 2048 /* In one piece of news. */

/* A name in a directory, and what has it as the news is sent. */
struct spot {
	struct file_id directory;
	const char *name;
	uint64_t stamp;         /* 0 if that is not known. */
	struct sighting file;   /* With a stamp, none means that there is no such file. */
	struct sighting parent; /* Optional. Of the directory. */
};

/* A move from or to a directory that is not watched has no name there. An overflow has no name, and
 * has no directory if it is of all. */
struct event {
	enum event_kind kind;
	unsigned marks;
	struct spot at;
	struct spot from; /* Of a move. */
};

void wire_event(struct wire *wire, struct event *event);

/* REQUEST_WATCH tells of all changes at or below a path, the mount's own too. The first news means
 * that it has begun. It ends with ESTALE once the directory is gone, with ENOSPC if there are too
 * many below it, and with EMFILE if there are too many watches. */

struct watch_request {
	uint64_t number; /* Of the watch, which outlives a request by a while. */
	const char *path;
	struct bookmark bookmark;
};

#define LONGEST_EVENT_PATH (32UL << 10)

/* Paths are from the watched one, which is itself "". A move has both. */
struct path_event {
	enum event_kind kind;
	unsigned marks;
	const char *path, *from;
};

void wire_watch_request(struct wire *wire, struct watch_request *request);
void wire_path_event(struct wire *wire, struct path_event *event);
