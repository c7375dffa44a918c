#include "failures.h"

#define MOST_KEPT 1000

struct failure {
	struct list link;
	const void *owner;
	int error;
	char *sentence;
	bool hinted; /* Some call has failed because of it. */
};

void failures_add(struct files *files, const void *owner, int error, const char *sentence)
{
	log_error("%s", sentence);
	if (++files->failure_count > MOST_KEPT)
		return;

	struct failure *failure = NEW(struct failure);
	*failure =
		(struct failure){ .owner = owner, .error = error, .sentence = xstrdup(sentence) };
	list_append(&files->failures, &failure->link);
}

static void forget(struct files *files, struct failure *failure)
{
	files->failure_count--;
	list_remove(&failure->link);
	free(failure->sentence);
	free(failure);
}

void failures_disown(struct files *files, const void *owner, enum telling telling)
{
	LIST_EACH(failure, &files->failures, struct failure, link) {
		if (failure->owner != owner)
			continue;
		failure->owner = NULL;
		failure->hinted |= telling == HINTED;
		if (telling == REPORTED)
			forget(files, failure);
	}
}

int failures_hint(struct call *call, struct files *files)
{
	int r = 0;

	LIST_EACH(failure, &files->failures, struct failure, link) {
		if (!failure->hinted && r == 0)
			r = fail(call, failure->error, "an earlier change failed: %s",
				 failure->sentence);
		failure->hinted = true;
	}
	return r;
}

int failures_report(struct call *call, struct files *files, struct buf *lines)
{
	const struct failure *first = LIST_FRONT(&files->failures, struct failure, link);
	size_t count = files->failure_count;
	int r = 0;

	if (first && count == 1)
		r = fail(call, first->error, "%s", first->sentence);
	else if (count)
		r = fail(call, first ? first->error : -EIO, "%zu changes failed, among them: %s",
			 count, first ? first->sentence : "see the log");

	LIST_EACH(failure, &files->failures, struct failure, link) {
		if (lines) {
			buf_add_printable(lines, failure->sentence, strlen(failure->sentence));
			buf_putc(lines, '\n');
		}
		forget(files, failure);
	}
	if (lines && files->failure_count)
		buf_printf(lines, "%zu more changes failed: see the log\n", files->failure_count);
	files->failure_count = 0;
	return r;
}
