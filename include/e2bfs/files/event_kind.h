/* What can happen to a name in the sandbox. Plain values. */
#pragma once

enum event_kind {
	EVENT_CREATE,
	EVENT_CHANGE,
	EVENT_REMOVE,
	EVENT_MOVE,
	EVENT_OVERFLOW, /* Events have been lost. */
	EVENT_KINDS,
};

enum {
	MARK_DIRECTORY = 1 << 0,
	/* What a change was, or what has followed a creation. */
	MARK_WRITTEN = 1 << 1,
	MARK_ATTRIBUTES = 1 << 2,
	MARK_CLOSED = 1 << 3, /* By somebody who could write to it. */
	/* A later event is about the same name. */
	MARK_OUTDATED = 1 << 4,
	ALL_MARKS = (1 << 5) - 1,
};
