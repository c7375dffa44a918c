/* All that an interpreter's reply decodes to, as one text. For the unit test and the fuzzer. */
#pragma once

#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/jobs/cell_output.h>

static inline void add_part(struct buf *summary, const char *name, struct chunk_log *log,
			    uint64_t offset, size_t size)
{
	if (!size)
		return;

	buf_printf(summary, "%s=", name);
	char *room = buf_reserve(summary, size);
	buf_truncate(summary, summary->length +
				      chunk_log_read(&(struct call){ 0 }, log, room, size, offset));
	buf_putc(summary, '|');
}

/* Feeds the reply `step` bytes at a time. */
static inline void summarise_reply(struct log_store *store, const char *reply, size_t length,
				   size_t step, struct buf *summary)
{
	struct chunk_log *out = chunk_log_new(store), *err = chunk_log_new(store);
	struct cell_results *results = cell_results_new(store);
	struct cell_output *output = cell_output_new(out, err, results);
	struct call call = { 0 };
	struct result_file file;
	int r = 0;

	for (size_t at = 0; r == 0 && at < length; at += step)
		r = cell_output_decode(&call, output, reply + at, MIN(step, length - at));

	add_part(summary, "stdout", out, 0, chunk_log_size(out));
	add_part(summary, "stderr", err, 0, chunk_log_size(err));
	for (unsigned i = 0; cell_results_get(results, i, &file); i++)
		add_part(summary, file.name, cell_results_log(results), file.offset, file.size);
	if (cell_output_error(output))
		buf_printf(summary, "error=%s|", cell_output_error(output));
	buf_puts(summary, r < 0 ? "refused" : cell_output_has_ended(output) ? "ended" : "open");

	cell_output_free(output);
	cell_results_free(results);
	chunk_log_free(out);
	chunk_log_free(err);
}
