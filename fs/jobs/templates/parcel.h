/* A parcel is what one COPY sends: its files as a gzipped tar, named by their hash.
 *
 * A store wants the archive's length before its first byte, so the files are packed twice. The
 * first time gives the hash and the length, and keeps none of the output; the second is sent as it
 * is made. Neither needs a temporary file, or more memory for a larger one.
 *
 * The server takes the hash on trust, and shares the archive with the whole team. So the first run
 * notes a checksum of each file, and the second holds back its last byte unless all agree.
 *
 * Threads: a parcel, and a packer, belong to one thread at a time. */
#pragma once

#include "file_list.h"
#include "recipe.h"

#define FILES_HASH_LENGTH 64

struct parcel {
	/* Borrowed. */
	const struct context *context;
	const struct copy *copy;
	json_object *step;

	struct file_list list;

	/* From parcel_measure(). */
	char hash[FILES_HASH_LENGTH + 1];
	uint64_t length;
};

/* Adds to *progress as it reads the files, and then gives the step its hash. */
int parcel_measure(struct call *call, struct parcel *parcel, _Atomic uint64_t *progress);

struct packer;

/* Borrows the call, and the parcel, which must have been measured. */
struct packer *packer_new(struct call *call, struct parcel *parcel);
/* Accepts NULL. */
void packer_free(struct packer *packer);
DEFINE_CLEANUP(struct packer, packer_free)
#define AUTO_PACKER AUTO(packer_freep) struct packer

/* The next bytes of the archive, or 0 after the last. -ESTALE if a file has changed. */
ssize_t packer_read(struct packer *packer, char *buffer, size_t size);
