/* A file's attributes, and requests to change them. Plain values. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* The kernel starts a lease when it gets the reply, which is later than we do. */
#define LEASE_SLACK 1.0

struct attributes {
	struct stat stat;
	/* For how many more seconds these, and the name that led to them, may be believed. */
	double valid_for;
};

enum {
	SET_MODE = 1 << 0,
	SET_UID = 1 << 1,
	SET_GID = 1 << 2,
	SET_SIZE = 1 << 3,
	SET_ATIME = 1 << 4,
	SET_MTIME = 1 << 5,
	ALL_ATTRIBUTES = (1 << 6) - 1,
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
