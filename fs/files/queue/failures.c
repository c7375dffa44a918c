#include "failures.h"

#include <signal.h>

#include <e2bfs/base/task.h>

#define MOST_KEPT 1000

struct failure {
	struct list link;
	struct writer writer;
	const void *owner;
	int error;
	char *sentence;
	size_t others; /* Later ones of that writer, for which there was no room. */
	bool told_writer, told_others;
};

struct failures {
	struct list list;
	size_t kept;
};

struct writer writer_of(const struct call *call)
{
	struct writer writer = { call->batch, call->batch != 0, call->deferred, call->pid };

	if (call->pid > 0)
		writer.group = MAX(getpgid(call->pid), 0);
	if (!writer.is_batch && writer.deferred && call->pid > 0)
		writer.leader = MAX(getsid(call->pid), 0);
	return writer;
}

struct failures *failures_new(void)
{
	struct failures *failures = NEW(struct failures);

	list_init(&failures->list);
	return failures;
}

static void forget(struct failures *failures, struct failure *failure)
{
	failures->kept--;
	list_remove(&failure->link);
	free(failure->sentence);
	free(failure);
}

void failures_free(struct failures *failures)
{
	LIST_EACH(failure, &failures->list, struct failure, link)
		forget(failures, failure);
	free(failures);
}

size_t failures_count(const struct files *files)
{
	size_t count = 0;

	LIST_EACH(failure, &files->failures->list, struct failure, link)
		if (!failure->told_writer && !failure->told_others)
			count += 1 + failure->others;
	return count;
}

static struct failure *find_untold(const struct failures *failures, struct writer writer)
{
	LIST_EACH(failure, &failures->list, struct failure, link)
		if (writer_equal(failure->writer, writer) &&
		    failure->writer.deferred == writer.deferred && !failure->told_writer)
			return failure;
	return NULL;
}

void failures_add(struct files *files, struct writer writer, const void *owner, int error,
		  const char *sentence)
{
	struct failures *failures = files->failures;
	struct failure *failure = failures->kept < MOST_KEPT ? NULL : find_untold(failures, writer);

	log_error("%s", sentence);
	if (failure) {
		failure->others++;
		failure->owner = NULL;
		failure->told_others = false;
		return;
	}
	failure = NEW(struct failure);
	*failure = (struct failure){
		.writer = writer, .owner = owner, .error = error, .sentence = xstrdup(sentence)
	};
	list_append(&failures->list, &failure->link);
	failures->kept++;
}

void failures_disown(struct files *files, const void *owner, bool told)
{
	LIST_EACH(failure, &files->failures->list, struct failure, link) {
		if (failure->owner != owner)
			continue;
		failure->owner = NULL;
		/* Whoever defers changes asks for their failures later, and must hear of all. */
		if (told && !failure->writer.deferred)
			forget(files->failures, failure);
	}
}

int failures_check(struct call *call, const struct files *files, struct writer writer)
{
	const struct failure *failure =
		writer.deferred ? find_untold(files->failures, writer) : NULL;

	if (!failure)
		return 0;
	return fail(call, failure->error,
		    "nothing is removed or overwritten until a sync has reported this: %s",
		    failure->sentence);
}

static bool has_ended(struct writer writer)
{
	pid_t leader = writer.leader;

	return !leader || (kill(leader, 0) < 0 && errno == ESRCH &&
			   (writer.is_batch || (kill(-leader, 0) < 0 && errno == ESRCH)));
}

static bool is_callers(const struct call *call, struct writer writer)
{
	if (call->batch)
		return writer.is_batch && writer.leader == call->batch;
	if (writer.is_batch)
		return task_descends_from(call->pid, writer.leader);
	return call->pid > 0 && getsid(call->pid) == writer.leader;
}

/* A batch's failures are its own business while it lasts. A session may never ask, so others hear
 * of its failures too, once. */
static bool deliver(const struct call *call, struct failure *failure, bool *is_spent)
{
	struct writer writer = failure->writer;
	bool is_news;

	if (has_ended(writer)) {
		*is_spent = true;
		return !failure->told_others;
	}
	if (!is_callers(call, writer)) {
		is_news = !writer.is_batch && !call->batch && !failure->told_others;
		failure->told_others |= is_news;
		return is_news;
	}

	/* A batch ends with a barrier of its leader's, which must fail whoever has asked before. */
	*is_spent = !writer.is_batch || task_process(call->pid) == writer.leader;
	is_news = *is_spent || !failure->told_writer;
	failure->told_writer = true;
	return is_news;
}

static void add_lines(struct buf *lines, const struct failure *failure)
{
	buf_add_printable(lines, failure->sentence, strlen(failure->sentence));
	buf_putc(lines, '\n');
	if (failure->others)
		buf_printf(lines, "%zu more changes failed: see the log\n", failure->others);
}

int failures_report(struct call *call, struct files *files, struct buf *lines)
{
	size_t count = 0;
	int r = 0;

	LIST_EACH(failure, &files->failures->list, struct failure, link) {
		bool is_spent = false;
		if (deliver(call, failure, &is_spent)) {
			if (count == 0)
				r = fail(call, failure->error, "%s", failure->sentence);
			if (lines)
				add_lines(lines, failure);
			count += 1 + failure->others;
		}
		if (is_spent)
			forget(files->failures, failure);
	}
	if (count > 1)
		call_explain(call, "%zu changes failed, among them: %s", count, call->why);
	return r;
}
