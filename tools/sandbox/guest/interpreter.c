#include "interpreter.h"

#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/text.h>

#include "kernel.h"

#define KEEPALIVE_SECONDS 5
/* A cell that has not heeded an interrupt gets another after this long. */
#define INTERRUPT_MILLISECONDS 1000

#define ERROR_LINE(name, value)                                                                    \
	"{\"type\": \"error\", \"name\": \"" name "\", \"value\": \"" value                        \
	"\", \"traceback\": \"\"}\n"
#define END_LINE "{\"type\": \"end_of_execution\"}\n"

struct context {
	char *id;
	char *directory;
	int turn; /* An eventfd that is readable while no cell runs. Reading it takes the turn. */

	/* Guarded by the lock. Only the holder of the turn starts and stops the kernel. */
	struct list link;
	unsigned references;
	struct kernel kernel;
	bool restarted; /* The kernel was killed on purpose. */
	bool ever_restarted;
};

struct cell {
	struct context *context;
	json_object *body;
	bool has_turn, running, mid_line;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list contexts = { &contexts, &contexts };
static char *default_id;

bool interpreter_is_available(void)
{
	return kernel_python() != NULL;
}

/* These three need the lock. */

static struct context *context_new(const char *directory)
{
	struct context *context = NEW(struct context);

	context->id = xasprintf("%016" PRIx64 "%016" PRIx64, random_u64(), random_u64());
	context->directory = xstrdup(directory);
	context->turn = eventfd(1, EFD_NONBLOCK | EFD_CLOEXEC);
	context->kernel.socket = -1;
	context->references = 1;
	list_append(&contexts, &context->link);
	return context;
}

static void context_unref(struct context *context)
{
	if (--context->references > 0)
		return;
	kernel_stop(&context->kernel);
	closep(&context->turn);
	free(context->id);
	free(context->directory);
	free(context);
}

static struct context *context_find(const char *id)
{
	LIST_EACH(context, &contexts, struct context, link)
		if (streq(context->id, id))
			return context;
	return NULL;
}

/* Lets the cell run to its end, with nobody to hear it. */
static void interrupt(struct context *context)
{
	AUTO_BUF ignored = { 0 };
	double next_signal = 0;

	for (int r = 1; r > 0; buf_truncate(&ignored, 0)) {
		if (monotonic_now() >= next_signal) {
			kernel_signal(&context->kernel, SIGINT);
			next_signal = monotonic_now() + INTERRUPT_MILLISECONDS / 1000.0;
		}
		if (poll(&(struct pollfd){ context->kernel.socket, POLLIN }, 1,
			 INTERRUPT_MILLISECONDS) > 0)
			r = kernel_read(&context->kernel, &ignored);
	}
}

static void cell_free(void *state)
{
	AUTO_FREE struct cell *cell = state;

	if (cell->running)
		interrupt(cell->context);
	if (cell->has_turn)
		eventfd_write(cell->context->turn, 1);
	json_object_put(cell->body);

	LOCKED(&lock);
	context_unref(cell->context);
}

static int ensure_kernel(struct context *context)
{
	LOCKED(&lock);
	struct kernel *kernel = &context->kernel;

	/* Between cells, a kernel has nothing to say but that it has died. */
	if (context->restarted || poll(&(struct pollfd){ kernel->socket, POLLIN }, 1, 0) > 0)
		kernel_stop(kernel);
	context->restarted = false;
	if (kernel->socket >= 0)
		return 0;
	return kernel_start(kernel, context->ever_restarted ? USER_HOME : context->directory);
}

/* While it waits, the client gets nothing, not even keepalives. */
static int begin_cell(struct request *request, struct cell *cell)
{
	eventfd_t ignored;

	while (eventfd_read(cell->context->turn, &ignored) < 0) {
		int r = http_wait(request, cell->context->turn, INFINITY);
		if (r == -ECONNRESET)
			return r;
	}
	cell->has_turn = true;

	int r = ensure_kernel(cell->context);
	if (r < 0)
		return r;
	kernel_send(&cell->context->kernel, cell->body);
	cell->running = true;
	return STREAM_MORE;
}

static int report_death(struct cell *cell, struct buf *out)
{
	if (cell->mid_line)
		return -EPIPE;

	LOCKED(&lock);
	if (cell->context->restarted)
		buf_puts(out, ERROR_LINE("WebSocketError", "The connection was lost")
				      ERROR_LINE("UnexpectedEndOfExecution",
						 "The context was restarted or deleted"));
	else
		buf_puts(out, ERROR_LINE("ContextRestarting", "The Python process died"));
	buf_puts(out, END_LINE);
	return STREAM_END;
}

static int next_lines(struct request *request, struct buf *out)
{
	struct cell *cell = request->state;
	if (!cell->has_turn)
		return begin_cell(request, cell);

	struct kernel *kernel = &cell->context->kernel;
	int r = http_wait(request, kernel->socket, monotonic_now() + KEEPALIVE_SECONDS);
	if (r == -ETIMEDOUT && !cell->mid_line)
		buf_puts(out, "{\"type\": \"keepalive\"}\n");
	if (r < 0)
		return r == -ETIMEDOUT ? STREAM_MORE : r;

	r = kernel_read(kernel, out);
	cell->running = r > 0;
	if (r < 0)
		return report_death(cell, out);
	cell->mid_line = out->length > 0 && out->data[out->length - 1] != '\n';
	return cell->running ? STREAM_MORE : STREAM_END;
}

static int reply_invalid(struct request *request, const char *field)
{
	AUTO_JSON *reply = must_have(json_object_new_object());
	json_object *problem = json_append_object(json_set_array(reply, "detail"));

	json_object_array_add(json_set_array(problem, "loc"), json_object_new_string(field));
	json_set_string(problem, "msg", "Field missing, or of the wrong type");
	return http_reply_json(request, 422, TYPE_JSON, reply);
}

static void reply_failure(struct request *request, int error)
{
	http_reply_text(request, failure_class(error)->status, request->why);
}

static int check_language(struct request *request, json_object *body)
{
	const char *language = json_get_string(body, "language", "python");

	if (strcasecmp(language, "python") != 0)
		return refuse(request, -EIO, "e2bfs-sandbox runs only Python, not %s", language);
	return 0;
}

static int execute(struct request *request)
{
	AUTO_JSON *body = json_parse(request->body.data, request->body.length);
	const char *id = json_get_string(body, "context_id", NULL);

	if (!json_get(body, "code", json_type_string))
		return reply_invalid(request, "code");
	if (id && json_get(body, "language", json_type_string))
		return refuse(request, -EINVAL,
			      "Only one of context_id or language can be provided");
	if (check_language(request, body) < 0)
		return -EIO;

	LOCKED(&lock);
	struct context *context = context_find(id ? id : default_id);
	if (!context)
		return refuse(request, -ENOENT, "Context %s not found", id ? id : default_id);

	struct cell *cell = NEW(struct cell);
	cell->context = context;
	cell->body = TAKE(body);
	context->references++;
	request->state = cell;
	request->free_state = cell_free;
	return http_reply_stream(request, next_lines);
}

static void describe(const struct context *context, json_object *object)
{
	json_set_string(object, "id", context->id);
	json_set_string(object, "language", "python");
	json_set_string(object, "cwd", context->directory);
}

static int create_context(struct request *request)
{
	AUTO_JSON *body = json_parse(request->body.data, request->body.length);
	AUTO_JSON *reply = must_have(json_object_new_object());

	if (!json_object_is_type(body, json_type_object))
		return reply_invalid(request, "body");
	if (check_language(request, body) < 0)
		return -EIO;

	LOCKED(&lock);
	describe(context_new(json_get_string(body, "cwd", USER_HOME)), reply);
	return http_reply_json(request, 200, TYPE_JSON, reply);
}

static int list_contexts(struct request *request)
{
	AUTO_JSON *reply = must_have(json_object_new_array());

	LOCKED(&lock);
	LIST_EACH(context, &contexts, struct context, link)
		describe(context, json_append_object(reply));
	return http_reply_json(request, 200, TYPE_JSON, reply);
}

/* Restarts the context that the route names, or deletes it. */
static int reset_context(struct request *request, bool deletes)
{
	const char *rest = request->route + strlen("/contexts/");
	AUTO_FREE char *id = xstrndup(rest, strcspn(rest, "/"));

	LOCKED(&lock);
	struct context *context = context_find(id);
	if (!context)
		return refuse(request, -ENOENT, "Context %s not found", id);

	if (context->kernel.socket >= 0)
		kernel_signal(&context->kernel, SIGKILL);
	context->restarted = context->ever_restarted = true;
	if (deletes) {
		list_remove(&context->link);
		context_unref(context);
	}
	return http_reply(request, 200, TYPE_JSON, "null", strlen("null"));
}

static void make_default_context(void)
{
	LOCKED(&lock);
	if (!default_id)
		default_id = xstrdup(context_new(USER_HOME)->id);
}

int interpreter_handle(struct request *request)
{
	AUTO_FREE char *line = xasprintf("%s %s", request->method, request->route);

	make_default_context();
	request->on_failure = reply_failure;
	if (streq(line, "POST /execute"))
		request->on_end = execute;
	else if (streq(line, "POST /contexts"))
		request->on_end = create_context;
	else if (streq(line, "GET /contexts"))
		return list_contexts(request);
	else if (starts_with(line, "POST /contexts/") && ends_with(line, "/restart"))
		return reset_context(request, false);
	else if (starts_with(line, "DELETE /contexts/"))
		return reset_context(request, true);
	else if (streq(line, "GET /health"))
		return http_reply(request, 200, TYPE_JSON, "\"OK\"", strlen("\"OK\""));
	else
		return refuse(request, -ENOENT, "Not Found");
	return 0;
}
