#include <e2bfs/base/log.h>

#include <fcntl.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define RECENT_ERRORS 32
#define RECENT_SECONDS 10
#define LONGEST_MESSAGE 8192

static struct {
	int fd; /* Negative for syslog. */
	bool timestamps, debug;

	pthread_mutex_t lock;
	struct {
		time_t when;
		char *message;
	} errors[RECENT_ERRORS];
	size_t error_count;
} state = { .fd = STDERR_FILENO, .lock = PTHREAD_MUTEX_INITIALIZER };

int log_to_file(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;

	state.fd = fd;
	state.timestamps = true;
	return 0;
}

void log_to_syslog(void)
{
	openlog(program_invocation_short_name, LOG_PID, LOG_DAEMON);
	state.fd = -1;
}

void log_set_debug(bool enabled)
{
	state.debug = enabled;
}

static void remember_error(const char *message)
{
	LOCKED(&state.lock);
	size_t slot = state.error_count++ % RECENT_ERRORS;

	free(state.errors[slot].message);
	state.errors[slot].message = xstrdup(message);
	state.errors[slot].when = time(NULL);
}

static void write_line(int priority, const char *message)
{
	AUTO_BUF line = { 0 };

	if (state.timestamps) {
		char stamp[32];
		struct tm fields;
		time_t now = time(NULL);
		strftime(stamp, sizeof(stamp), "%FT%TZ ", gmtime_r(&now, &fields));
		buf_puts(&line, stamp);
	}
	buf_printf(&line, "%s: %s%s\n", program_invocation_short_name,
		   priority == LOG_WARNING ? "warning: " : "", message);
	write_all(state.fd, line.data, line.length);
}

void log_message(int priority, const char *format, ...)
{
	if (priority == LOG_DEBUG && !state.debug)
		return;

	va_list arguments;
	va_start(arguments, format);
	AUTO_FREE char *raw = xvasprintf(format, arguments);
	va_end(arguments);

	AUTO_BUF message = { 0 };
	buf_add_printable(&message, raw, strnlen(raw, LONGEST_MESSAGE));
	if (priority == LOG_ERR)
		remember_error(buf_text(&message));
	if (state.fd < 0)
		syslog(priority, "%s", buf_text(&message));
	else
		write_line(priority, buf_text(&message));
}

bool log_has_recent_error(const char *message)
{
	AUTO_BUF printable = { 0 };
	time_t since = time(NULL) - RECENT_SECONDS;

	buf_add_printable(&printable, message, strlen(message));
	LOCKED(&state.lock);
	for (size_t i = 0; i < RECENT_ERRORS && i < state.error_count; i++)
		if (state.errors[i].when > since &&
		    streq(state.errors[i].message, buf_text(&printable)))
			return true;
	return false;
}

void log_each_recent_error(void (*visit)(void *context, time_t when, const char *message),
			   void *context)
{
	LOCKED(&state.lock);
	size_t first = state.error_count > RECENT_ERRORS ? state.error_count - RECENT_ERRORS : 0;

	for (size_t i = first; i < state.error_count; i++)
		visit(context, state.errors[i % RECENT_ERRORS].when,
		      state.errors[i % RECENT_ERRORS].message);
}
