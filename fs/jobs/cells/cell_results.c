#include <e2bfs/jobs/cell_results.h>

#include <e2bfs/base/table.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

struct result {
	struct table_slot slot;
	unsigned index;
	uint64_t offset, size;
	char name[];
};

struct cell_results {
	struct chunk_log *log;

	pthread_mutex_t lock;
	struct table names;
	struct result **in_order;
};

struct cell_results *cell_results_new(struct log_store *store)
{
	struct cell_results *results = NEW(struct cell_results);

	results->log = chunk_log_new(store);
	pthread_mutex_init(&results->lock, NULL);
	return results;
}

void cell_results_free(struct cell_results *results)
{
	if (!results)
		return;

	for (size_t i = 0; i < results->names.count; i++)
		free(results->in_order[i]);
	free(results->in_order);
	table_free(&results->names);
	chunk_log_free(results->log);
	free(results);
}

struct chunk_log *cell_results_log(struct cell_results *results)
{
	return results->log;
}

bool cell_results_find(struct cell_results *results, const char *name, unsigned *index)
{
	LOCKED(&results->lock);
	TABLE_EACH(result, &results->names, hash_text(name, (uintptr_t)results), struct result,
		   slot)
		if (streq(result->name, name)) {
			*index = result->index;
			return true;
		}
	return false;
}

int cell_results_publish(struct call *call, struct cell_results *results, struct result_file file)
{
	unsigned index;

	if (cell_results_find(results, file.name, &index))
		return 0;

	LOCKED(&results->lock);
	index = (unsigned)results->names.count;
	if (index == CELL_RESULT_LIMIT)
		return fail(call, -ENOSPC, "the cell's results pass the limit of %d files",
			    CELL_RESULT_LIMIT);

	size_t name_size = strlen(file.name) + 1;
	struct result *result = xmalloc(sizeof(*result) + name_size);
	*result = (struct result){ .index = index, .offset = file.offset, .size = file.size };
	memcpy(result->name, file.name, name_size);

	bool full = (index & (index - 1)) == 0;
	if (full)
		results->in_order =
			xreallocarray(results->in_order, index * 2 + 1, sizeof(struct result *));
	results->in_order[index] = result;
	table_insert(&results->names, &result->slot, hash_text(file.name, (uintptr_t)results));
	return 0;
}

bool cell_results_get(struct cell_results *results, unsigned index, struct result_file *out)
{
	LOCKED(&results->lock);
	if (index >= results->names.count)
		return false;

	const struct result *result = results->in_order[index];
	*out = (struct result_file){ result->name, result->offset, result->size };
	return true;
}
