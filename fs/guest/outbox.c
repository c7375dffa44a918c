#include "outbox.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include <e2bfs/base/thread.h>

#include "premises.h"

#define MOST_SPARE 8

struct outbox {
	char *directory;

	pthread_mutex_t lock;
	uint64_t spare[MOST_SPARE];
	size_t spare_count;
	bool wanted;
};

static char *path_of(const struct outbox *outbox, uint64_t id)
{
	return xasprintf("%s/%" PRIu64, outbox->directory, id);
}

struct outbox *outbox_new(const char *mailbox)
{
	struct outbox *outbox = NEW(struct outbox);

	outbox->directory = xasprintf("%s/" OUTBOX, mailbox);
	pthread_mutex_init(&outbox->lock, NULL);
	remove_tree(outbox->directory);
	return outbox;
}

void outbox_free(struct outbox *outbox)
{
	remove_tree(outbox->directory);
	free(outbox->directory);
	free(outbox);
}

int outbox_open(struct outbox *outbox, uint64_t id)
{
	AUTO_FREE char *path = path_of(outbox, id);

	LOCKED(&outbox->lock);
	outbox->wanted = true;
	if (outbox->spare_count) {
		AUTO_FREE char *spare = path_of(outbox, outbox->spare[--outbox->spare_count]);
		rename(spare, path);
	} else {
		make_private(outbox->directory);
	}

	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	return fd < 0 ? -errno : fd;
}

void outbox_remove(struct outbox *outbox, uint64_t id)
{
	AUTO_FREE char *path = path_of(outbox, id);

	unlink(path);
}

void outbox_recycle(struct outbox *outbox, uint64_t id)
{
	LOCKED(&outbox->lock);
	if (outbox->spare_count < MOST_SPARE)
		outbox->spare[outbox->spare_count++] = id;
	else
		outbox_remove(outbox, id);
}

void outbox_tick(struct outbox *outbox)
{
	LOCKED(&outbox->lock);
	while (!outbox->wanted && outbox->spare_count)
		outbox_remove(outbox, outbox->spare[--outbox->spare_count]);
	outbox->wanted = false;
}
