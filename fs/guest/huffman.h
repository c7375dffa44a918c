/* Canonical Huffman codes, as deflate has them.
 * Threads: a code belongs to one thread at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MOST_SYMBOLS 286

struct huffman {
	uint32_t counts[MOST_SYMBOLS];
	/* The bits are in the order of writing: the first is the lowest. */
	uint16_t bits[MOST_SYMBOLS];
	uint8_t lengths[MOST_SYMBOLS];
};

/* Makes a complete code for the first symbols, from their counts. `longest` is 15 bits at most, and
 * must be enough for all of them. */
void huffman_build(struct huffman *code, size_t symbols, unsigned longest);
