#include "replay.h"

#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/localfs.h>

#define RECENT (32L << 10)
#define ESC '\033'

/* These two take what follows ESC and its next byte, and give the sequence's end. */

static const char *skip_control(const char *at, const char *end)
{
	while (at < end && *at >= ' ' && *at < '@')
		at++;
	return MIN(at + 1, end);
}

static const char *skip_string(const char *at, const char *end)
{
	while (at < end && *at != '\a' && *at != ESC)
		at++;
	return MIN(at + (at < end && *at == ESC ? 2 : 1), end);
}

/* The length of a sequence that may ask the terminal something, or 0. Its answer to an old question
 * would be typed into whatever runs now. */
static size_t question_length(const char *at, const char *end)
{
	if (end - at < 3 || at[0] != ESC)
		return 0;
	if (at[1] == ']' || at[1] == 'P' || at[1] == '_')
		return skip_string(at + 2, end) - at;
	if (at[1] != '[')
		return 0;

	const char *past = skip_control(at + 2, end);
	bool asks = strchr("cnpqtx", past[-1]) || (at[2] == '?' && strchr("mu", past[-1]));
	return asks ? past - at : 0;
}

int replay_recent(const struct local_job *job, int follow)
{
	off_t size = local_job_output_size(job), start = MAX(size - RECENT, 0);
	AUTO_FREE char *recent = xmalloc(RECENT);
	AUTO_BUF shown = { 0 };

	ssize_t length = pread_all(follow, recent, size - start, start);
	if (length < 0)
		return (int)length;

	const char *end = recent + length, *newline = start ? memchr(recent, '\n', length) : NULL;
	for (const char *at = newline ? newline + 1 : recent; at < end;) {
		size_t skipped = question_length(at, end);
		if (!skipped)
			buf_putc(&shown, *at++);
		at += skipped;
	}
	lseek(follow, start + length, SEEK_SET);
	return write_all(STDOUT_FILENO, shown.data, shown.length);
}
