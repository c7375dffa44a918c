/* A file's attributes, and requests to change them. Plain values. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct attributes {
	struct stat stat;
	/* For how many more seconds these, and the name that led to them, may be believed. */
	double valid_for;
};

enum {
	CHANGE_MODE = 1 << 0,
	CHANGE_UID = 1 << 1,
	CHANGE_GID = 1 << 2,
	CHANGE_SIZE = 1 << 3,
	CHANGE_ATIME = 1 << 4,
	CHANGE_MTIME = 1 << 5,
};

struct attribute_change {
	unsigned fields;
	mode_t mode;
	uid_t uid;
	gid_t gid;
	off_t size;
	struct timespec atime, mtime; /* tv_nsec may be UTIME_NOW. */
};

struct new_node {
	mode_t mode;        /* With the type. */
	dev_t device;       /* Of a device. */
	const char *target; /* Of a symbolic link. */
};
