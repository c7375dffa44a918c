#include "shrinkage.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <e2bfs/base/list.h>

#define CHECK_MICROSECONDS 50000

struct shrinkage {
	struct list link;
	int file, socket;
	off_t size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list downloads = { &downloads, &downloads };
static bool checking;

static void check_until_idle(void *unused)
{
	LOCKED(&lock);
	while (!list_empty(&downloads)) {
		LIST_EACH(download, &downloads, struct shrinkage, link) {
			struct stat st;

			if (fstat(download->file, &st) == 0 && S_ISREG(st.st_mode) &&
			    st.st_size < download->size)
				shutdown(download->socket, SHUT_RDWR);
		}
		UNLOCKED(&lock);
		usleep(CHECK_MICROSECONDS);
	}
	checking = false;
}

struct shrinkage *shrinkage_watch(struct workers *workers, int file, off_t size, int socket)
{
	struct shrinkage *shrinkage = NEW(struct shrinkage);

	*shrinkage = (struct shrinkage){ .file = file, .socket = socket, .size = size };
	LOCKED(&lock);
	list_append(&downloads, &shrinkage->link);
	if (!checking)
		workers_run(workers, check_until_idle, NULL);
	checking = true;
	return shrinkage;
}

void shrinkage_forget(struct shrinkage *shrinkage)
{
	if (!shrinkage)
		return;

	LOCKED(&lock);
	list_remove(&shrinkage->link);
	free(shrinkage);
}
