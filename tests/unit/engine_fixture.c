#include "engine_fixture.h"

#include <e2bfs/base/list.h>
#include <e2bfs/base/thread.h>

/* All in seconds. */
#define CACHE_TIMEOUT 3600
#define TIME_LIMIT 20
#define MOMENT 0.06

struct trap {
	struct list link;
	enum request_kind kind;
	const char *text;
	enum moment moment;
	enum fate fate;
	bool has_caught, is_sprung, is_open;
};

struct task {
	pthread_t thread;
	struct call *call;
	int (*function)(struct call *call, void *context);
	void *context;
	int result;
	atomic_bool ended;
};

struct files *files;

static struct budget *budget;
static double deadline;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct list traps;
static _Thread_local struct trap *caught;
static struct buf held_nodes, open_files;

static bool is_overdue(struct call *call)
{
	return monotonic_now() > deadline;
}

struct call *stranger(void)
{
	struct call *call = kept(NEW(struct call));

	call->abandoned = is_overdue;
	call->began = monotonic_now();
	return call;
}

struct call *waiting(void)
{
	struct call *call = stranger();

	call->pid = getpid();
	return call;
}

struct call *deferred(void)
{
	struct call *call = waiting();

	call->deferred = true;
	return call;
}

static struct trap *add_trap(struct trap model)
{
	struct trap *trap = kept(NEW(struct trap));

	*trap = model;
	LOCKED(&mutex);
	list_append(&traps, &trap->link);
	return trap;
}

struct trap *trap_set(enum request_kind kind, const char *text, enum moment moment)
{
	return add_trap((struct trap){ .kind = kind, .text = text, .moment = moment });
}

struct trap *trap_with_fate(enum request_kind kind, const char *text, enum fate fate)
{
	return add_trap((struct trap){ .kind = kind, .text = text, .fate = fate, .is_open = true });
}

struct trap *trap_to_watch(enum request_kind kind, const char *text, enum moment moment)
{
	return add_trap(
		(struct trap){ .kind = kind, .text = text, .moment = moment, .is_open = true });
}

struct trap *trap_to_lose_reply(enum request_kind kind, const char *text)
{
	return add_trap((struct trap){
		.kind = kind, .text = text, .moment = AFTER_SERVING, .fate = FATE_REPLY_LOST });
}

void trap_await(struct trap *trap)
{
	pthread_mutex_lock(&mutex);
	while (!trap->is_sprung && !is_overdue(NULL))
		cond_wait_for(&changed, &mutex, CALL_POLL_INTERVAL);
	bool is_sprung = trap->is_sprung;
	pthread_mutex_unlock(&mutex);
	assert_true(is_sprung);
}

void trap_open(struct trap *trap)
{
	LOCKED(&mutex);
	trap->is_open = true;
	pthread_cond_broadcast(&changed);
}

static void spring(enum moment moment)
{
	if (!caught || caught->moment != moment)
		return;
	caught->is_sprung = true;
	pthread_cond_broadcast(&changed);
	while (!caught->is_open)
		pthread_cond_wait(&changed, &mutex);
}

static bool catches(const struct trap *trap, const struct question *question)
{
	return !trap->has_caught && trap->kind == question->kind &&
	       memmem(buf_text(&question->arguments), question->arguments.length, trap->text,
		      strlen(trap->text));
}

static enum fate decide(void *context, const struct question *question)
{
	LOCKED(&mutex);
	caught = NULL;
	LIST_EACH(trap, &traps, struct trap, link)
		if (!caught && catches(trap, question))
			caught = trap;
	if (!caught)
		return FATE_SERVED;
	caught->has_caught = true;
	spring(BEFORE_SERVING);
	return caught->fate;
}

static void served(void *context, const struct question *question)
{
	LOCKED(&mutex);
	spring(AFTER_SERVING);
}

int engine_set_up(void **state)
{
	int r = guest_set_up(state);

	deadline = monotonic_now() + TIME_LIMIT;
	list_init(&traps);
	guest->decide = decide;
	guest->served = served;
	setenv("XDG_CACHE_HOME", kept(xasprintf("%s/../cache", guest->root)), true);
	budget = budget_new(64 << 20);
	files = files_new(&guest->channel, budget, NULL,
			  (struct files_options){ .cache_timeout = CACHE_TIMEOUT });
	return r;
}

int engine_tear_down(void **state)
{
	LIST_EACH(trap, &traps, struct trap, link)
		trap_open(trap);
	for (size_t i = 0; i < open_files.length / sizeof(void *); i++)
		if (((struct open_file **)open_files.data)[i])
			file_release(((struct open_file **)open_files.data)[i], true);
	for (size_t i = 0; i < held_nodes.length / sizeof(void *); i++)
		node_drop(((struct node **)held_nodes.data)[i]);
	buf_free(&open_files);
	buf_free(&held_nodes);

	uint64_t holders = files_stats(files).holders;
	files_close(files);
	size_t memory = budget_usage(budget).used;
	budget_free(budget);
	return guest_tear_down(state) || holders || memory;
}

static struct node *hold(struct node *node)
{
	LOCKED(&mutex);
	buf_add(&held_nodes, &node, sizeof(void *));
	return node;
}

/* NULL on a failure. */
static struct node *find_node(const char *path)
{
	char *rest = kept(xasprintf("%s/%s", guest->root, path));
	struct node *node = files_root(files);
	struct node_entry entry;

	for (char *name; node && (name = strsep(&rest, "/"));)
		if (*name)
			node = node_lookup(waiting(), node, name, &entry) == 0 ? hold(entry.node)
									       : NULL;
	return node;
}

struct node *node_at(const char *path)
{
	struct node *node = find_node(path);

	assert_non_null(node);
	return node;
}

struct stat shown_at(const char *path)
{
	struct attributes attributes;

	assert_int_equal(node_getattr(waiting(), node_at(path), &attributes), 0);
	return attributes.stat;
}

static void collect_name(void *names, const char *name, ino_t inode, mode_t type)
{
	buf_add(names, &(char *){ kept(xstrdup(name)) }, sizeof(char *));
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

const char *shown_in(const char *path)
{
	struct buf text = { 0 };
	AUTO_BUF names = { 0 };

	assert_int_equal(node_list(waiting(), node_at(path), collect_name, &names), 0);
	size_t count = names.length / sizeof(char *);
	if (count)
		qsort(names.data, count, sizeof(char *), compare_names);
	for (size_t i = 0; i < count; i++)
		buf_printf(&text, "%s ", ((char **)names.data)[i]);
	return kept(buf_take(&text));
}

struct open_file *open_at(struct call *call, const char *path, int flags)
{
	struct node_entry entry;
	struct opened opened;

	if (flags & O_CREAT) {
		const char *slash = strrchr(path, '/');
		struct node *directory = node_at(kept(xstrndup(path, slash ? slash - path : 0)));
		assert_int_equal(file_create(call, directory, slash ? slash + 1 : path, 0644, flags,
					     NULL, &entry, &opened),
				 0);
		hold(entry.node);
	} else {
		assert_int_equal(file_open(call, node_at(path), flags, &opened), 0);
	}
	buf_add(&open_files, &opened.file, sizeof(void *));
	return opened.file;
}

void write_at(struct call *call, struct open_file *file, off_t offset, const char *text)
{
	assert_int_equal(file_write(call, file, text, strlen(text), offset, false), 0);
}

const char *read_at(struct open_file *file, off_t offset, size_t length)
{
	char *text = kept(xcalloc(length + 1, 1));
	struct attributes attributes;

	/* As the kernel does. */
	assert_int_equal(file_getattr(waiting(), file, &attributes), 0);
	assert_in_range(file_read(waiting(), file, text, length, offset), 0, length);
	return text;
}

int close_file(struct call *call, struct open_file *file)
{
	int r = file_flush(call, file);

	for (size_t i = 0; i < open_files.length / sizeof(void *); i++)
		if (((struct open_file **)open_files.data)[i] == file)
			((struct open_file **)open_files.data)[i] = NULL;
	file_release(file, true);
	return r;
}

int save(struct call *call, const char *path, int flags, const char *text)
{
	struct open_file *file = open_at(call, path, O_WRONLY | flags);

	int r = file_write(call, file, text, strlen(text), 0, flags & O_APPEND);
	return close_file(call, file) ?: r;
}

int make_directory(struct call *call, const char *name)
{
	struct node_entry entry;

	int r = node_make(call, find_node(""), name, &(struct new_node){ S_IFDIR | 0755 }, NULL,
			  &entry);
	if (r == 0)
		hold(entry.node);
	return r;
}

int remove_name(struct call *call, const char *name)
{
	return node_remove(call, find_node(""), name, false);
}

int rename_name(struct call *call, const char *name, const char *new_name)
{
	return node_rename(call, find_node(""), name, find_node(""), new_name, 0);
}

static void *run_task(void *context)
{
	struct task *task = context;

	task->result = task->function(task->call, task->context);
	task->ended = true;
	return NULL;
}

struct task *task_start(int (*function)(struct call *call, void *context), void *context)
{
	struct task *task = kept(NEW(struct task));

	*task = (struct task){ .call = waiting(), .function = function, .context = context };
	assert_int_equal(pthread_create(&task->thread, NULL, run_task, task), 0);
	return task;
}

bool task_ends_by_itself(struct task *task)
{
	call_sleep(&(struct call){ .stop = &task->ended }, MOMENT);
	return task->ended;
}

void task_interrupt(struct task *task)
{
	call_cancel(task->call);
}

int task_finish(struct task *task)
{
	pthread_join(task->thread, NULL);
	return task->result;
}
