/* Keys on their way to a command's terminal. A key does not wait for the one before it to be
 * answered: each request carries all that is unanswered, and the supervisor takes what is new. */
#include "commands.h"

#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>

#define MOST_SENDERS 4
#define MOST_WAITING (64UL << 10)
#define LAUNCH_POLL_SECONDS 0.005

struct keyboard {
	struct job_run *run; /* Which owns it. */
	uint64_t typist;
	atomic_bool finished;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct buf waiting;
	uint64_t taken, sent; /* The first is the offset of what is waiting. */
	unsigned senders;
	int error;
	char why[sizeof(((struct call *)NULL)->why)];
};

struct sender {
	struct call call;
	struct keyboard *keyboard;
};

struct keyboard *keyboard_new(struct job_run *run)
{
	struct keyboard *keyboard = NEW(struct keyboard);

	keyboard->run = run;
	keyboard->typist = random_u64() | 1;
	pthread_mutex_init(&keyboard->lock, NULL);
	pthread_cond_init(&keyboard->changed, NULL);
	return keyboard;
}

void keyboard_free(struct keyboard *keyboard)
{
	if (keyboard)
		buf_free(&keyboard->waiting);
	free(keyboard);
}

void keyboard_finish(struct keyboard *keyboard)
{
	keyboard->finished = true;
}

static bool is_finished(struct call *call)
{
	return CONTAINER_OF(call, struct sender, call)->keyboard->finished;
}

static int64_t deliver(struct call *call, const struct command_run *state, struct command_keys keys)
{
	struct sandbox *sandbox = state->commands->sandbox;
	struct retry retry = retry_begin(call, sandbox->envd->link);
	unsigned setbacks = 0;
	int64_t taken;
	int r = 0;

	while (r == 0 && state->launch != LAUNCH_CONFIRMED)
		r = call_sleep(call, LAUNCH_POLL_SECONDS);
	if (r < 0)
		return r;
	do {
		taken = command_send_keys(&retry, sandbox, keys);
		r = (int)MIN(taken, 0);
	} while (command_persist(&retry, &setbacks, &r));
	return r < 0 ? r : taken;
}

/* From here on, the static functions need the lock. */

static size_t next_length(const struct keyboard *keyboard)
{
	return MIN(keyboard->waiting.length, MOST_KEYS);
}

static bool has_unsent(const struct keyboard *keyboard)
{
	return keyboard->sent < keyboard->taken + next_length(keyboard);
}

static int send_waiting(struct call *call, struct keyboard *keyboard)
{
	const struct command_run *state = keyboard->run->state;
	AUTO_BUF copy = { 0 };
	int64_t taken;

	buf_add(&copy, keyboard->waiting.data, next_length(keyboard));
	const struct command_keys keys = {
		state->id, keyboard->typist, keyboard->taken, { copy.data, copy.length }
	};
	keyboard->sent = keys.offset + copy.length;
	{
		UNLOCKED(&keyboard->lock);
		taken = deliver(call, state, keys);
	}
	if (taken < 0)
		return (int)taken;
	if ((uint64_t)taken <= keys.offset || (uint64_t)taken > keyboard->sent)
		return fail(call, -EPROTO, "a reply of e2bfs-guest makes no sense");
	if ((uint64_t)taken > keyboard->taken) {
		buf_consume(&keyboard->waiting, taken - keyboard->taken);
		keyboard->taken = taken;
	}
	pthread_cond_broadcast(&keyboard->changed);
	return 0;
}

/* The last to leave sees to it that nothing is left. */
static bool has_work(const struct keyboard *keyboard)
{
	return !keyboard->error && keyboard->waiting.length &&
	       (has_unsent(keyboard) || keyboard->senders == 1);
}

static void send_all(void *context)
{
	struct keyboard *keyboard = context;
	AUTO_RUN *run = keyboard->run;
	struct sender sender = {
		.call = { .abandoned = is_finished,
			  .stop = job_directory_stopping(run->job->directory) },
		.keyboard = keyboard,
	};

	LOCKED(&keyboard->lock);
	while (has_work(keyboard)) {
		int r = send_waiting(&sender.call, keyboard);
		if (r < 0) {
			keyboard->error = r;
			snprintf(keyboard->why, sizeof(keyboard->why), "%s", sender.call.why);
		}
	}
	keyboard->senders--;
	commands_of(run->job)->undelivered--;
}

static int check(struct call *call, const struct keyboard *keyboard)
{
	if (keyboard->finished)
		return -EPIPE;
	return keyboard->error ? fail(call, keyboard->error, "%s", keyboard->why) : 0;
}

/* The senders outlast an outage, but nobody waits for them that long. */
static int wait_for_senders(struct call *call, struct keyboard *keyboard)
{
	int r = link_check(call, commands_of(keyboard->run->job)->sandbox->envd->link);
	if (r == 0)
		r = call_wait(call, &keyboard->changed, &keyboard->lock);
	if (r == 0)
		r = check(call, keyboard);
	return r;
}

int keyboard_write(struct call *call, struct keyboard *keyboard, const char *bytes, size_t length)
{
	struct job *job = keyboard->run->job;

	LOCKED(&keyboard->lock);
	int r = check(call, keyboard);
	if (r == 0) /* So that the typist learns why nothing happens. */
		r = link_check(call, commands_of(job)->sandbox->envd->link);
	while (r == 0 && keyboard->waiting.length >= MOST_WAITING)
		r = wait_for_senders(call, keyboard);
	if (r < 0)
		return r;

	buf_add(&keyboard->waiting, bytes, length);
	if (keyboard->senders < MOST_SENDERS && has_unsent(keyboard)) {
		keyboard->senders++;
		commands_of(job)->undelivered++;
		job_run_hold(keyboard->run);
		job_directory_spawn(job->directory, send_all, keyboard);
	}
	return 0;
}

int keyboard_flush(struct call *call, struct keyboard *keyboard)
{
	LOCKED(&keyboard->lock);
	uint64_t goal = keyboard->taken + keyboard->waiting.length;
	int r = check(call, keyboard);

	while (r == 0 && keyboard->taken < goal)
		r = wait_for_senders(call, keyboard);
	return r == -EPIPE ? 0 : r;
}
