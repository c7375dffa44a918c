#include "huffman.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST_CODE 15

struct leaf {
	uint32_t weight;
	uint16_t symbol;
};

static int by_weight(const void *a, const void *b)
{
	const struct leaf *first = a, *second = b;

	if (first->weight == second->weight)
		return first->symbol - second->symbol;
	return first->weight < second->weight ? -1 : 1;
}

/* Gives each of the sorted leaves its depth in the tree, and returns the greatest. Branches come
 * about in the order of their weights, so the lightest node heads one of two queues. */
static unsigned grow_tree(const struct leaf *leaves, size_t count, uint8_t *lengths)
{
	uint32_t weights[2 * MOST_SYMBOLS];
	uint16_t parents[2 * MOST_SYMBOLS] = { 0 }, depths[2 * MOST_SYMBOLS] = { 0 };
	size_t leaf = 0, branch = count, root = 2 * count - 2;
	unsigned deepest = 0;

	for (size_t i = 0; i < count; i++)
		weights[i] = leaves[i].weight;
	for (size_t node = count; node <= root; node++) {
		weights[node] = 0;
		for (int side = 0; side < 2; side++) {
			size_t *lightest = &branch;
			if (leaf < count && (branch == node || weights[leaf] <= weights[branch]))
				lightest = &leaf;
			weights[node] += weights[*lightest];
			parents[(*lightest)++] = (uint16_t)node;
		}
	}

	for (size_t node = root; node-- > 0;)
		depths[node] = depths[parents[node]] + 1;
	for (size_t i = 0; i < count; i++) {
		lengths[leaves[i].symbol] = (uint8_t)depths[i];
		deepest = MAX(deepest, depths[i]);
	}
	return deepest;
}

static uint16_t reversed(unsigned bits, unsigned length)
{
	unsigned result = 0;

	for (; length; length--, bits >>= 1)
		result = result << 1 | (bits & 1);
	return (uint16_t)result;
}

static void assign_bits(struct huffman *code, size_t symbols)
{
	unsigned next[LONGEST_CODE + 2] = { 0 };

	for (size_t i = 0; i < symbols; i++)
		next[code->lengths[i] + 1]++;
	next[1] = 0;
	for (size_t length = 2; length <= LONGEST_CODE; length++)
		next[length] = (next[length] + next[length - 1]) << 1;
	for (size_t i = 0; i < symbols; i++)
		code->bits[i] = reversed(next[code->lengths[i]]++, code->lengths[i]);
}

void huffman_build(struct huffman *code, size_t symbols, unsigned longest)
{
	struct leaf leaves[MOST_SYMBOLS];
	size_t count = 0;

	for (size_t i = 0; i < symbols; i++)
		if (code->counts[i])
			leaves[count++] = (struct leaf){ code->counts[i], (uint16_t)i };
	/* A tree has two leaves at least. */
	for (size_t i = 0; count < 2; i++)
		if (!code->counts[i])
			leaves[count++] = (struct leaf){ 1, (uint16_t)i };
	qsort(leaves, count, sizeof(*leaves), by_weight);

	/* Weights that are more alike make a flatter tree. */
	memset(code->lengths, 0, sizeof(code->lengths));
	while (grow_tree(leaves, count, code->lengths) > longest)
		for (size_t i = 0; i < count; i++)
			leaves[i].weight = leaves[i].weight / 2 + 1;
	assign_bits(code, symbols);
}
