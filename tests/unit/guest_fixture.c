#include "guest_fixture.h"

#include <dirent.h>
#include <grp.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/thread.h>

#define NOBODY 65534

struct near_guest *guest;

static pthread_mutex_t keeping = PTHREAD_MUTEX_INITIALIZER;
static struct buf kept_pointers;
static uint64_t last_batch;

int guest_set_up(void **state)
{
	guest = near_guest_new();
	last_batch = 0;
	return chdir(guest->root);
}

int guest_tear_down(void **state)
{
	for (size_t at = 0; at < kept_pointers.length; at += sizeof(void *))
		freep(kept_pointers.data + at);
	buf_free(&kept_pointers);
	near_guest_free(guest);
	return chdir("/");
}

bool give_up_root(void)
{
	/* LeakSanitizer needs it dumpable. */
	return geteuid() == 0 && setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 &&
	       setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0;
}

void *kept(void *memory)
{
	LOCKED(&keeping);
	buf_add(&kept_pointers, &(void *){ memory }, sizeof(memory));
	return memory;
}

void put(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);

	assert_int_equal(write_all(fd, text, strlen(text)), 0);
}

void shell(const char *command)
{
	char *arguments[] = { "sh", "-ec", kept(xasprintf("umask 22; %s", command)), NULL };
	int status = -1;
	pid_t child;

	assert_int_equal(posix_spawnp(&child, "sh", NULL, NULL, arguments, environ), 0);
	waitpid(child, &status, 0);
	assert_int_equal(status, 0);
}

struct stat stat_of(const char *path)
{
	struct stat status;

	assert_int_equal(lstat(path, &status), 0);
	return status;
}

const char *text_in(const char *path)
{
	size_t size = stat_of(path).st_size + 1;
	char *text = kept(xmalloc(size));

	assert_int_equal(read_small_file(path, text, size), size - 1);
	return text;
}

const char *names_in(const char *path)
{
	struct buf names = { 0 };
	struct dirent **entries;
	int count = scandir(path, &entries, NULL, alphasort);

	assert_true(count >= 2);
	for (int i = 0; i < count; i++) {
		const char *name = ((struct dirent *)kept(entries[i]))->d_name;
		if (is_hidden_name(name))
			buf_printf(&names, "#%s ", strrchr(name, '-') + 1);
		else if (!streq(name, ".") && !streq(name, ".."))
			buf_printf(&names, "%s ", name);
	}
	free(entries);
	return kept(buf_take(&names));
}

int ask(enum request_kind kind, struct buf *arguments, const char *body, struct answer *answer)
{
	const struct question question = {
		.kind = kind,
		.arguments = *arguments,
		.body = &(struct iovec){ (char *)body, strlen(body) },
		.body_parts = 1,
		.limit = SIZE_MAX,
	};

	*answer = (struct answer){ 0 };
	int r = channel_ask(&(struct call){ 0 }, &guest->channel, &question, answer);
	kept(answer->head.data);
	kept(answer->body.data);
	buf_free(arguments);
	return r;
}

struct place place_at(const char *path)
{
	char *whole = kept(*path == '/' ? xstrdup(path) : xasprintf("%s/%s", guest->root, path));
	char *slash = strrchr(whole, '/');

	*slash = '\0';
	return (struct place){ { .path = whole, .below = "" }, slash + 1 };
}

struct file_ref named(const char *path)
{
	return (struct file_ref){ .place = place_at(path) };
}

static struct sighting look_up(const char *path, struct view *view)
{
	struct buf arguments = { 0 };
	struct view_entry entry = { 0 };
	struct answer answer;

	wire_number(WIRE_WRITER(&arguments), 0, 0);
	wire_look_item(WIRE_WRITER(&arguments), &(struct look_item){ place_at(path) });
	assert_int_equal(ask(REQUEST_LOOK, &arguments, "", &answer), 0);

	struct wire reader = wire_reader(answer.body.data, answer.body.length);
	wire_view(&reader, view);
	assert_int_equal(view->coverage, COVERAGE_NAME);
	wire_view_entry(&reader, &entry);
	assert_false(reader.broken);
	return entry.sighting;
}

struct sighting sighting_of(const char *path)
{
	return look_up(path, &(struct view){ 0 });
}

struct file_ref known(const char *path, uint64_t pin)
{
	struct file_ref ref = named(path);
	struct view view = { 0 };

	ref.id = look_up(path, &view).status.id;
	ref.place.directory.id = view.sighting.status.id;
	ref.pin = pin;
	return ref;
}

const char *read_item(struct read_item item, struct read_result *result)
{
	struct buf arguments = { 0 };
	struct answer answer;

	wire_read_item(WIRE_WRITER(&arguments), &item);
	assert_int_equal(ask(REQUEST_READ, &arguments, "", &answer), 0);

	struct wire reader = wire_reader(answer.head.data, answer.head.length);
	*result = (struct read_result){ 0 };
	wire_read_result(&reader, result);
	assert_true(wire_is_done(&reader));
	assert_int_equal(answer.body.length, result->length);
	return result->error ? NULL : buf_text(&answer.body);
}

const char *read_whole(struct file_ref file)
{
	struct read_result result;

	return read_item((struct read_item){ file, .extent.length = LONGEST_READ }, &result)
		       ?: strerrorname_np(result.error);
}

int stage_bytes(struct file_ref *stage, off_t offset, const char *text)
{
	struct buf arguments = { 0 };
	struct answer answer;

	wire_file_ref(WIRE_WRITER(&arguments), stage);
	wire_bool(WIRE_WRITER(&arguments), &(bool){ true });
	wire_extent(WIRE_WRITER(&arguments), &(struct extent){ offset, strlen(text) });
	int r = ask(REQUEST_STAGE, &arguments, text, &answer);
	if (r == 0) {
		struct wire reader = wire_reader(answer.head.data, answer.head.length);
		wire_file_id(&reader, &stage->id);
	}
	return r;
}

void batch_add(struct test_batch *batch, struct change change, const char *payload)
{
	if (!batch->head.number)
		batch->head.number = ++last_batch;
	change.payload = strlen(payload);
	batch->changes[batch->count] = change;
	batch->payloads[batch->count++] = payload;
}

int batch_send(struct test_batch *batch)
{
	struct buf arguments = { 0 };
	AUTO_BUF body = { 0 };
	struct answer answer;
	int count = 0;

	wire_batch_head(WIRE_WRITER(&arguments), &batch->head);
	for (size_t i = 0; i < batch->count; i++) {
		wire_change_terms(WIRE_WRITER(&arguments),
				  &(struct change_terms){ ALL_REPORTS, batch->era });
		wire_change(WIRE_WRITER(&arguments), &batch->changes[i]);
		buf_puts(&body, batch->payloads[i]);
	}
	int r = ask(REQUEST_CHANGE, &arguments, buf_text(&body), &answer);
	if (r < 0)
		return r;

	struct wire reader = wire_reader(answer.body.data, answer.body.length);
	memset(batch->outcomes, 0, sizeof(batch->outcomes));
	while (wire_has_more(&reader))
		wire_outcome(&reader, &batch->outcomes[count++]);
	return reader.broken ? -EPROTO : count;
}

struct outcome apply(struct change change, const char *payload)
{
	struct test_batch batch = { .head.settled = last_batch };

	batch_add(&batch, change, payload);
	assert_int_equal(batch_send(&batch), 1);
	return batch.outcomes[0];
}

struct change publication(struct file_ref file, enum install how)
{
	return (struct change){ CHANGE_PUBLISH, file,
				.publish = { how, .attributes = { SET_MODE, 0640 } } };
}
