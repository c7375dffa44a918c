#include "unit.h"

#include <e2bfs/base/budget.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/table.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define KEYS 1000
#define TASKS 50

struct number {
	struct table_slot slot;
	unsigned value;
};

/* Few hashes, so that most of them collide. */
static uint64_t weak_hash(unsigned value)
{
	return hash_u64(value % 97, 0);
}

static bool table_has(const struct table *table, unsigned value)
{
	TABLE_EACH(number, table, weak_hash(value), struct number, slot)
		if (number->value == value)
			return true;
	return false;
}

static void a_table_agrees_with_an_array(void **state)
{
	static struct number numbers[KEYS];
	AUTO(table_free) struct table table = { 0 };
	bool present[KEYS] = { false };

	for (unsigned step = 0; step < 20 * KEYS; step++) {
		unsigned value = hash_u64(step, 1) % KEYS;
		assert_int_equal(table_has(&table, value), present[value]);
		numbers[value].value = value;
		if (present[value])
			table_remove(&table, &numbers[value].slot);
		else
			table_insert(&table, &numbers[value].slot, weak_hash(value));
		present[value] = !present[value];
	}
}

static void a_buffer_always_ends_with_a_nul(void **state)
{
	AUTO_BUF buf = { 0 };

	assert_string_equal(buf_text(&buf), "");
	for (int i = 0; i < 1000; i++)
		buf_printf(&buf, "%03d", i);
	buf_consume(&buf, 2994);
	assert_string_equal(buf.data, "998999");
	buf_truncate(&buf, 2);

	AUTO_FREE char *taken = buf_take(&buf);
	assert_string_equal(taken, "99");
	assert_int_equal(buf.length, 0);

	buf_printf(&buf, "a%cb", '\0');
	assert_memory_equal(buf.data, "a\0b", 4);
}

static size_t fill(struct budget_account *account)
{
	while (budget_try_take(account, 10))
		continue;
	return account->held;
}

static void a_full_account_starves_no_other(void **state)
{
	struct budget *budget = budget_new(4000);
	struct budget_account first, second;

	budget_open(budget, &first);
	budget_open(budget, &second);
	assert_in_range(fill(&first), 2900, 3000);
	assert_in_range(fill(&second), 700, 800);
	assert_int_equal(budget_take(&(struct call){ .cancelled = true }, &first, 10), -ECANCELED);

	budget_give(&first, first.held);
	budget_give(&second, second.held);
	assert_int_equal(budget_usage(budget).used, 0);
	assert_in_range(budget_usage(budget).peak, 3600, 4000);
	assert_true(budget_try_take(&first, 9000));
	budget_free(budget);
}

static void give_once_wanted(void *account)
{
	while (!budget_is_tight(account))
		call_sleep(&(struct call){ 0 }, 0.001);
	budget_give(account, 100);
}

static void a_taker_waits_until_there_is_room(void **state)
{
	struct budget *budget = budget_new(4000);
	struct workers *workers = workers_new();
	struct budget_account account;

	budget_open(budget, &account);
	size_t full = fill(&account);
	workers_run(workers, give_once_wanted, &account);
	assert_int_equal(budget_take(&(struct call){ 0 }, &account, 50), 0);
	workers_free(workers);
	assert_int_equal(account.held, full - 50);
	budget_free(budget);
}

struct meeting {
	pthread_barrier_t all_here;
	atomic_int done;
};

static void meet(void *context)
{
	struct meeting *meeting = context;

	pthread_barrier_wait(&meeting->all_here);
	meeting->done++;
}

static void tasks_run_at_once_and_are_waited_for(void **state)
{
	struct workers *workers = workers_new();
	struct meeting meeting = { 0 };

	pthread_barrier_init(&meeting.all_here, NULL, TASKS);
	for (int i = 0; i < TASKS; i++)
		workers_run(workers, meet, &meeting);
	workers_free(workers);
	assert_int_equal(meeting.done, TASKS);
}

static bool always(struct call *call)
{
	return true;
}

static void a_call_ends_its_sleep_and_nests_its_sentences(void **state)
{
	struct call call = { .abandoned = always };

	assert_int_equal(call_sleep(&call, 1000), -EINTR);
	assert_string_equal(call_cause(&call, -EIO), strerror(EIO));
	fail(&call, -EIO, "inner");
	assert_int_equal(fail(&call, -EPIPE, "outer: %s", call.why), -EPIPE);
	assert_string_equal(call_cause(&call, -EPIPE), "outer: inner");
}

static void collect(void *messages, time_t when, const char *message)
{
	buf_printf(messages, "%s,", message);
}

static void the_log_keeps_its_latest_errors_escaped(void **state)
{
	AUTO_BUF messages = { 0 };

	assert_int_equal(log_to_file("/dev/null"), 0);
	for (int i = 0; i < 100; i++)
		log_error("%d\n", i);
	log_warning("not an error");
	log_each_recent_error(collect, &messages);
	assert_true(starts_with(messages.data, "68\\x0a,69"));
	assert_true(ends_with(messages.data, ",99\\x0a,"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_table_agrees_with_an_array),
		cmocka_unit_test(a_buffer_always_ends_with_a_nul),
		cmocka_unit_test(a_full_account_starves_no_other),
		cmocka_unit_test(a_taker_waits_until_there_is_room),
		cmocka_unit_test(tasks_run_at_once_and_are_waited_for),
		cmocka_unit_test(a_call_ends_its_sleep_and_nests_its_sentences),
		cmocka_unit_test(the_log_keeps_its_latest_errors_escaped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
