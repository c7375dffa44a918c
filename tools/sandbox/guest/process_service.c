#include "process_service.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <e2bfs/base/text.h>

#include "paths.h"
#include "process.h"

/* Output that is ready goes out together, up to about this much. */
#define BATCH_SIZE (192UL * 1024)

struct follower {
	int subscription;
	char *failure; /* What to say if the process does not start. */
};

static struct selector selector_of(json_object *message)
{
	json_object *process = json_get(message, "process", json_type_object);
	json_object *pid = NULL;

	/* Protobuf's JSON allows a number in a string, and json-c converts that. */
	json_object_object_get_ex(process, "pid", &pid);
	return (struct selector){ json_object_get_int64(pid),
				  json_get_string(process, "tag", NULL) };
}

static int refuse_selector(struct request *request, struct selector selector)
{
	if (selector.tag && request->dormice)
		return refuse(request, -EINVAL, "a process can be selected only by pid");
	if (selector.tag)
		return refuse(request, -ENOENT, "process with tag %s not found", selector.tag);
	return refuse(request, -ENOENT, "process with pid %" PRId64 " not found", selector.id);
}

static int find(struct request *request, json_object *message, struct process **process)
{
	struct selector selector = selector_of(message);

	*process = process_find(selector);
	return *process ? 0 : refuse_selector(request, selector);
}

static bool is_c_string(json_object *value)
{
	return json_object_is_type(value, json_type_string) &&
	       strlen(json_object_get_string(value)) == (size_t)json_object_get_string_len(value);
}

static bool read_command(json_object *config, struct program *program)
{
	json_object *arguments = json_get(config, "args", json_type_array);
	json_object *variables = json_get(config, "envs", json_type_object);

	words_add(&program->arguments, json_get_string(config, "cmd", ""));
	for (size_t i = 0; arguments && i < json_object_array_length(arguments); i++) {
		json_object *argument = json_object_array_get_idx(arguments, i);

		if (!is_c_string(argument))
			return false;
		words_add(&program->arguments, json_object_get_string(argument));
	}
	if (variables) {
		json_object_object_foreach(variables, name, value)
			if (!name[0] || !is_c_string(value))
				return false;
	}
	program_set_environment(program, variables);
	return true;
}

static bool is_bash_string(const struct words *arguments)
{
	char **words = arguments->items;

	if (!streq(words[0], "bash") && !ends_with(words[0], "/bash"))
		return false;
	if (arguments->count == 4)
		return streq(words[1], "-l") && streq(words[2], "-c");
	return arguments->count == 3 && streq(words[1], "-c");
}

static int read_program(struct request *request, json_object *config, struct program *program)
{
	program->account = request->account;
	program->own_group = request->dormice;
	program->must_exist = request->old_envd;
	if (!config || !read_command(config, program))
		return refuse(request, -EINVAL, "error starting process: invalid argument");
	if (request->dormice && !is_bash_string(&program->arguments))
		return refuse(request, -EINVAL,
			      "only bash -c STRING and bash -l -c STRING can be run");

	int r = path_resolve(request, json_get_string(config, "cwd", ""), &program->directory);
	if (r < 0)
		return r;
	if (faccessat(AT_FDCWD, program->directory, F_OK, AT_EACCESS) < 0 && errno == ENOENT)
		return refuse(request, -EINVAL, "cwd '%s' does not exist", program->directory);
	return 0;
}

static void follower_free(void *state)
{
	struct follower *follower = state;

	closep(&follower->subscription);
	free(follower->failure);
	free(follower);
}

static int follow(struct rpc *rpc, int subscription, const char *failure)
{
	if (subscription < 0) {
		errno = -subscription;
		return refuse_errno(rpc->request, -EIO, "error subscribing to the process");
	}

	struct follower *follower = NEW(struct follower);
	follower->subscription = subscription;
	follower->failure = xstrdup(failure);
	rpc->state = follower;
	rpc->free_state = follower_free;
	return 0;
}

/* envd repeats the whole command in its message. */
static void describe_failure(const struct program *program, struct buf *out)
{
	char **words = program->arguments.items;

	buf_printf(out, "error starting process '%s", words[0]);
	for (size_t i = 1; i < program->arguments.count; i++)
		buf_printf(out, " %s", words[i]);
	buf_printf(out, "': fork/exec %s", program->must_exist ? words[0] : "/bin/sh");
}

static int start(struct rpc *rpc, json_object *in)
{
	struct request *request = rpc->request;
	json_object *config = json_get(in, "process", json_type_object);
	const char *tag = json_get_string(in, "tag", NULL);
	AUTO(process_plan_free) struct process_plan plan = { 0 };

	if (json_get(in, "pty", json_type_object))
		return refuse(request, -ENOSYS, "e2bfs-sandbox has no terminals");

	int r = read_program(request, config, &plan.program);
	if (r < 0)
		return r;
	json_object_deep_copy(config, &plan.config, NULL);
	plan.tag = tag && !request->dormice ? xstrdup(tag) : NULL;
	plan.has_stdin = json_get(in, "stdin", json_type_boolean) ? json_get_bool(in, "stdin")
								  : !request->dormice;
	plan.deadline = request->dormice ? INFINITY : rpc->deadline;

	AUTO_BUF failure = { 0 };
	describe_failure(&plan.program, &failure);
	return follow(rpc, process_start(request->server, &plan), failure.data);
}

static int connect_to(struct rpc *rpc, json_object *in)
{
	struct selector selector = selector_of(in);
	int subscription = process_subscribe(selector);

	if (subscription == -ESRCH)
		return refuse_selector(rpc->request, selector);
	return follow(rpc, subscription, "");
}

static void describe_end(int status, bool dormice, struct buf *out)
{
	AUTO_FREE char *words = NULL;
	bool exited = WIFEXITED(status) || dormice;
	int code = -1;

	if (exited) {
		code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
		words = xasprintf("exit status %d", code);
	} else {
		const char *name = strsignal(WTERMSIG(status));
		words = xasprintf("signal: %c%s", tolower((unsigned char)name[0]), name + 1);
	}

	buf_puts(out, "\"end\":{");
	if (code != 0)
		buf_printf(out, "\"exitCode\":%d,", code);
	buf_printf(out, "%s\"status\":\"%s\"", exited ? "\"exited\":true," : "", words);
	if (code != 0)
		buf_printf(out, ",\"error\":\"%s\"", words);
	buf_putc(out, '}');
}

/* Encoding is most of what output costs, and OpenSSL's is the fastest at hand. */
static void describe_output(const struct event *event, size_t length, struct buf *out)
{
	size_t encoded = (length + 2) / 3 * 4;

	buf_printf(out, "\"data\":{\"%s\":\"", event->kind == EVENT_STDOUT ? "stdout" : "stderr");
	EVP_EncodeBlock((uint8_t *)buf_reserve(out, encoded), (const uint8_t *)event->bytes,
			(int)length);
	buf_truncate(out, out->length + encoded);
	buf_puts(out, "\"}");
}

static int add_event(struct rpc *rpc, const struct event *event, size_t size, struct buf *out)
{
	if (event->kind == EVENT_NOT_STARTED) {
		const struct follower *follower = rpc->state;

		errno = event->number;
		return refuse_errno(rpc->request, -EINVAL, "%s", follower->failure);
	}
	if (event->kind == EVENT_OUTPUT_CLOSED) {
		/* envd falls silent here, even if the process runs on. */
		if (!rpc->request->dormice)
			rpc->keepalive_interval = INFINITY;
		return STREAM_MORE;
	}

	size_t start = rpc_begin_message(out);
	buf_puts(out, "{\"event\":{");
	if (event->kind == EVENT_START) {
		buf_printf(out, "\"start\":{\"pid\":%d}", event->number);
	} else if (event->kind == EVENT_END) {
		describe_end(event->number, rpc->request->dormice, out);
	} else {
		describe_output(event, size - EVENT_HEADER_SIZE, out);
	}
	buf_puts(out, "}}");
	rpc_end_message(rpc, out, start);
	return event->kind == EVENT_END ? STREAM_END : STREAM_MORE;
}

/* Linux can report the end too early, if the last packet and the close come during the call. */
static ssize_t receive_event(int subscription, struct event *event)
{
	return recv(subscription, event, sizeof(*event), MSG_DONTWAIT)
		       ?: recv(subscription, event, sizeof(*event), MSG_DONTWAIT);
}

static int next_events(struct rpc *rpc, struct buf *out)
{
	const struct follower *follower = rpc->state;
	struct event event;

	int r = rpc_wait(rpc, follower->subscription);
	if (r < 0)
		return r;
	if (r == RPC_KEEPALIVE_DUE) {
		rpc_add_message(rpc, out, "{\"event\":{\"keepalive\":{}}}");
		return STREAM_MORE;
	}

	for (r = STREAM_MORE; r == STREAM_MORE && out->length < BATCH_SIZE;) {
		ssize_t size = receive_event(follower->subscription, &event);
		if (size < 0 && errno == EAGAIN)
			break;
		if (size <= 0)
			return refuse(rpc->request, -EIO, "the process's events broke off");
		r = add_event(rpc, &event, (size_t)size, out);
	}
	return r;
}

static int write_input(struct request *request, struct process *process, json_object *message)
{
	const char *text =
		json_get_string(json_get(message, "input", json_type_object), "stdin", NULL);
	AUTO_BUF bytes = { 0 };

	if (!text || !buf_add_unbase64(&bytes, text, strlen(text)))
		return refuse(request, -EINVAL, "unmarshal message: input.stdin is not base64");

	int r = process_write(process, bytes.data, bytes.length);
	if (r == -EBADF)
		return refuse(request, -EIO, "error writing to stdin: stdin not enabled or closed");
	errno = -r;
	return r < 0 ? refuse_errno(request, -EIO, "error writing to stdin: write |1") : 0;
}

static int send_input(struct request *request, json_object *in, json_object *out)
{
	AUTO(process_unrefp) struct process *process = NULL;

	int r = find(request, in, &process);
	return r < 0 ? r : write_input(request, process, in);
}

static void release_process(void *state)
{
	process_unref(state);
}

static int stream_input(struct rpc *rpc, json_object *in)
{
	json_object *opening = json_get(in, "start", json_type_object);
	json_object *data = json_get(in, "data", json_type_object);

	if (data && !rpc->state)
		return refuse(rpc->request, -EINVAL, "the stream must begin with start");
	if (data)
		return write_input(rpc->request, rpc->state, data);
	if (!opening)
		return 0;

	struct process *process;
	int r = find(rpc->request, opening, &process);
	if (r < 0)
		return r;
	if (rpc->state)
		process_unref(rpc->state);
	rpc->state = process;
	rpc->free_state = release_process;
	return 0;
}

static int close_stdin(struct request *request, json_object *in, json_object *out)
{
	AUTO(process_unrefp) struct process *process = NULL;

	int r = find(request, in, &process);
	if (r == 0)
		process_close_stdin(process);
	return r;
}

static int send_signal(struct request *request, json_object *in, json_object *out)
{
	AUTO(process_unrefp) struct process *process = NULL;
	const char *name = json_get_string(in, "signal", "");
	int64_t number = json_get_int(in, "signal", 0);

	int r = find(request, in, &process);
	if (r < 0)
		return r;
	if (number == SIGKILL || streq(name, "SIGNAL_SIGKILL"))
		process_signal(process, SIGKILL);
	else if (number == SIGTERM || streq(name, "SIGNAL_SIGTERM"))
		process_signal(process, SIGTERM);
	else
		return refuse(request, -ENOSYS, "invalid signal: %" PRId64, number);
	return 0;
}

static int list(struct request *request, json_object *in, json_object *out)
{
	json_object *processes = json_set_array(out, "processes");

	process_list(processes);
	if (json_object_array_length(processes) == 0)
		json_object_object_del(out, "processes");
	return 0;
}

const struct rpc_method process_methods[] = {
	{ "/process.Process/Start", .open = start, .next = next_events },
	{ "/process.Process/Connect", .open = connect_to, .next = next_events },
	{ "/process.Process/List", .unary = list },
	{ "/process.Process/SendInput", .unary = send_input },
	{ "/process.Process/StreamInput", .receive = stream_input },
	{ "/process.Process/CloseStdin", .unary = close_stdin },
	{ "/process.Process/SendSignal", .unary = send_signal },
	{ 0 },
};
