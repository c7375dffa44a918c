/* The workers of thread.h. They log, and the log needs the rest of it. */
#include <e2bfs/base/thread.h>

#include <signal.h>
#include <string.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/log.h>

#define IDLE_SECONDS 2.0
#define STACK_SIZE (1024UL * 1024)

struct task {
	struct list link;
	void (*run)(void *context);
	void *context;
};

struct workers {
	pthread_mutex_t lock;
	pthread_cond_t work, empty;
	struct list tasks;
	unsigned waiting_tasks, idle_threads, threads, kept;
	bool closing;
	/* Each thread that leaves joins the one before it, so only the last is ever unjoined. */
	pthread_t last_to_leave;
	bool any_left;
};

static struct task *next_task(struct workers *workers)
{
	double give_up = monotonic_now() + IDLE_SECONDS;

	workers->idle_threads++;
	while (list_empty(&workers->tasks) && !workers->closing &&
	       (monotonic_now() < give_up || workers->threads <= workers->kept))
		cond_wait_for(&workers->work, &workers->lock, IDLE_SECONDS);
	workers->idle_threads--;

	struct task *task = LIST_FRONT(&workers->tasks, struct task, link);
	if (task) {
		list_remove(&task->link);
		workers->waiting_tasks--;
	}
	return task;
}

static void *work(void *context)
{
	struct workers *workers = context;
	struct task *task;

	pthread_mutex_lock(&workers->lock);
	while ((task = next_task(workers))) {
		UNLOCKED(&workers->lock);
		task->run(task->context);
		free(task);
	}

	bool joins = workers->any_left;
	pthread_t previous = workers->last_to_leave;
	workers->last_to_leave = pthread_self();
	workers->any_left = true;
	if (--workers->threads == 0)
		pthread_cond_signal(&workers->empty);
	pthread_mutex_unlock(&workers->lock);

	if (joins)
		pthread_join(previous, NULL);
	return NULL;
}

static void start_thread(struct workers *workers)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_attr_setsigmask_np(&attributes, &all);
	int error = pthread_create(&thread, &attributes, work, workers);
	pthread_attr_destroy(&attributes);

	if (error)
		log_error("cannot start a thread, so work waits for another (see ulimit -u): %s",
			  strerror(error));
	else
		workers->threads++;
}

struct workers *workers_new(void)
{
	struct workers *workers = NEW(struct workers);

	pthread_mutex_init(&workers->lock, NULL);
	pthread_cond_init(&workers->work, NULL);
	pthread_cond_init(&workers->empty, NULL);
	list_init(&workers->tasks);
	return workers;
}

unsigned workers_keep(struct workers *workers, unsigned count)
{
	LOCKED(&workers->lock);
	workers->kept = count;
	for (unsigned i = workers->threads; i < count; i++)
		start_thread(workers);
	return workers->threads;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;

	pthread_mutex_lock(&workers->lock);
	workers->closing = true;
	pthread_cond_broadcast(&workers->work);
	while (workers->threads)
		pthread_cond_wait(&workers->empty, &workers->lock);
	pthread_mutex_unlock(&workers->lock);

	if (workers->any_left)
		pthread_join(workers->last_to_leave, NULL);
	free(workers);
}

void workers_run(struct workers *workers, void (*task)(void *context), void *context)
{
	struct task *entry = NEW(struct task);

	*entry = (struct task){ .run = task, .context = context };
	LOCKED(&workers->lock);
	list_append(&workers->tasks, &entry->link);
	if (++workers->waiting_tasks > workers->idle_threads)
		start_thread(workers);
	else
		pthread_cond_signal(&workers->work);
}
