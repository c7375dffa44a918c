#include "queue.h"

#include "draft.h"

#define NANOSECONDS 1000000000L

struct change *change_new(const char *verb, char *path)
{
	struct change *change = NEW(struct change);

	list_init(&change->link);
	change->verb = verb;
	change->path = path;
	return change;
}

struct change *change_of(const char *verb, struct node *subject)
{
	struct change *change = change_new(verb, node_path(subject));

	change->subject = node_ref(subject);
	change->affects_links = !subject->directory && subject->status.links > 1;
	return change;
}

void change_free(struct change *change)
{
	list_remove(&change->link);
	payload_free(&change->payload);
	buf_free(&change->step);
	buf_free(&change->litter);
	node_unref(change->subject);
	node_unref(change->other);
	for (size_t i = 0; i < COUNT_OF(change->directories); i++)
		node_unref(change->directories[i]);
	draft_unref(change->draft);
	free(change->path);
	free(change->new_path);
	free(change->pieces);
	free(change);
}

bool change_is_doomed(const struct change *change)
{
	return change->withheld || draft_has_failed(change->draft);
}

static void add_time(struct buf *step, bool given, struct timespec time)
{
	if (!given)
		buf_puts(step, " ''");
	else if (time.tv_nsec == UTIME_NOW)
		buf_puts(step, " now");
	else if (time.tv_sec < 0 && time.tv_nsec)
		buf_printf(step, " -%jd.%09ld", -(intmax_t)(time.tv_sec + 1),
			   NANOSECONDS - time.tv_nsec);
	else
		buf_printf(step, " %jd.%09ld", (intmax_t)time.tv_sec, time.tv_nsec);
}

void add_attribute_arguments(struct buf *step, const struct attribute_change *attributes)
{
	buf_puts(step, " '");
	if (attributes->fields & SET_UID)
		buf_printf(step, "%u", attributes->uid);
	if (attributes->fields & SET_GID)
		buf_printf(step, ":%u", attributes->gid);
	buf_puts(step, "' '");
	/* With fewer digits, GNU chmod would keep a directory's setgid bit. */
	if (attributes->fields & SET_MODE)
		buf_printf(step, "%05o", attributes->mode & ALLPERMS);
	buf_putc(step, '\'');
	add_time(step, attributes->fields & SET_ATIME, attributes->atime);
	add_time(step, attributes->fields & SET_MTIME, attributes->mtime);
}

void add_installation_arguments(struct buf *step, const struct installation *installation)
{
	static const char *const words[] = {
		[INSTALL_NEW] = "new",
		[INSTALL_OVER] = "over",
		[INSTALL_KEEP] = "keep",
	};

	buf_printf(step, " %s", words[installation->may_exist ? INSTALL_KEEP : installation->how]);
	add_attribute_arguments(step, &installation->attributes);
}
