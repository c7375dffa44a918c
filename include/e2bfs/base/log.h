/* The log. Each message is one sentence on one line; text from the sandbox may be passed as it is,
 * since every message is escaped. Never pass a key, a token or a signed URL.
 * Threads: set the destination before starting any; log from any, with any lock held. */
#pragma once

#include <stdbool.h>
#include <syslog.h>
#include <time.h>

#include <e2bfs/base/alloc.h>

/* The default is standard error, without debug messages. */
int log_to_file(const char *path);
void log_to_syslog(void);
void log_set_debug(bool enabled);

void log_message(int priority, const char *format, ...) PRINTF(2, 3);

#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LOG_DEBUG, __VA_ARGS__)

/* Whether that very error has been logged in the last few seconds. */
bool log_has_recent_error(const char *message);

/* Visits the latest errors, oldest first. The visitor must not log. */
void log_each_recent_error(void (*visit)(void *context, time_t when, const char *message),
			   void *context);
