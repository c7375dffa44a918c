#include "ports.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "sockets.h"

#define BATCH_DATA (32UL << 10) /* A batch is ended by the read that passes this. */
#define ABANDONED_AFTER 600.0   /* Seconds. */

struct batch {
	struct list link;
	uint64_t number;
	size_t length;
	char bytes[];
};

struct guest_ports {
	int bell; /* Wakes the follower. */

	pthread_mutex_t lock;
	pthread_cond_t turn;
	uint64_t token;
	struct sockets *sockets;
	double followed;

	uint64_t received, made; /* Counts of batches. */
	struct buf next;
	struct list unconfirmed;
	size_t unconfirmed_cost;
};

static void confirm(struct guest_ports *ports, uint64_t count)
{
	LIST_EACH(batch, &ports->unconfirmed, struct batch, link) {
		if (batch->number >= count)
			break;
		ports->unconfirmed_cost -= batch_cost(batch->length);
		list_remove(&batch->link);
		free(batch);
	}
}

static void start_afresh(struct guest_ports *ports)
{
	if (ports->sockets)
		sockets_free(ports->sockets);
	confirm(ports, UINT64_MAX);
	buf_free(&ports->next);
	ports->sockets = sockets_new(&ports->next);
	ports->token = random_u64();
	ports->received = ports->made = 0;
	ports->followed = monotonic_now();
}

struct guest_ports *guest_ports_new(void)
{
	struct guest_ports *ports = NEW(struct guest_ports);

	ports->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	pthread_mutex_init(&ports->lock, NULL);
	pthread_cond_init(&ports->turn, NULL);
	list_init(&ports->unconfirmed);
	start_afresh(ports);
	return ports;
}

void guest_ports_free(struct guest_ports *ports)
{
	sockets_free(ports->sockets);
	confirm(ports, UINT64_MAX);
	buf_free(&ports->next);
	closep(&ports->bell);
	free(ports);
}

bool guest_ports_tick(struct guest_ports *ports)
{
	LOCKED(&ports->lock);
	sockets_serve(ports->sockets, 0);
	if (sockets_are_open(ports->sockets) && monotonic_now() - ports->followed > ABANDONED_AFTER)
		start_afresh(ports);
	if (ports->next.length)
		eventfd_write(ports->bell, 1);
	return sockets_are_open(ports->sockets);
}

int serve_ports_begin(struct guest_ports *ports, struct errand *errand)
{
	LOCKED(&ports->lock);
	if (errand->call.cancelled)
		return -EAGAIN;
	start_afresh(ports);
	wire_u64(WIRE_WRITER(&errand->reply), &ports->token);
	return 0;
}

static int read_head(struct errand *errand, struct trunk_head *head)
{
	wire_trunk_head(&errand->arguments, head);
	return errand_check_arguments(errand);
}

static int check_token(struct guest_ports *ports, struct errand *errand, uint64_t token)
{
	if (token != ports->token)
		return fail(&errand->call, -ESTALE,
			    "e2bfs-guest was killed, or had given up its connections");
	return 0;
}

static int await_turn(struct guest_ports *ports, struct errand *errand,
		      const struct trunk_head *head)
{
	while (head->token == ports->token && head->number > ports->received)
		if (call_wait(&errand->call, &ports->turn, &ports->lock) < 0)
			return -EAGAIN;
	return check_token(ports, errand, head->token);
}

int serve_ports_send(struct guest_ports *ports, struct errand *errand)
{
	size_t length = MIN(errand->body_left, 2 * LONGEST_BATCH);
	struct trunk_head head;
	AUTO_BUF batch = { 0 };

	int r = read_head(errand, &head);
	if (r < 0)
		return r;

	LOCKED(&ports->lock);
	r = await_turn(ports, errand, &head);
	if (r < 0 || head.number < ports->received)
		return r;

	/* The body is a file, so this does not wait. */
	r = errand_read(errand, buf_reserve(&batch, length), length);
	if (r < 0)
		return r;
	buf_truncate(&batch, length);

	confirm(ports, head.received);
	ports->received++;
	pthread_cond_broadcast(&ports->turn);
	eventfd_write(ports->bell, 1);
	if (errand->body_left || !sockets_receive(ports->sockets, &batch)) {
		start_afresh(ports);
		return fail(&errand->call, -EPROTO, "a request makes no sense");
	}
	return 0;
}

static bool has_room(const struct guest_ports *ports)
{
	return ports->unconfirmed_cost < MOST_UNCONFIRMED;
}

static void make_batch(struct guest_ports *ports)
{
	sockets_serve(ports->sockets, has_room(ports) ? BATCH_DATA : 0);
	if (!ports->next.length)
		return;

	struct batch *batch = xmalloc(sizeof(*batch) + ports->next.length);
	*batch = (struct batch){ .number = ports->made++, .length = ports->next.length };
	memcpy(batch->bytes, ports->next.data, batch->length);
	buf_truncate(&ports->next, 0);
	list_append(&ports->unconfirmed, &batch->link);
	ports->unconfirmed_cost += batch_cost(batch->length);
}

/* From the back, where the wanted one nearly always is. */
static const struct batch *find_batch(const struct guest_ports *ports, uint64_t number)
{
	const struct batch *batch = LIST_BACK(&ports->unconfirmed, struct batch, link);

	while (batch && batch->number != number)
		batch = LIST_AT(&ports->unconfirmed, batch->link.prev, struct batch, link);
	return batch;
}

static void await_sockets(struct guest_ports *ports)
{
	struct pollfd descriptors[MOST_CONNECTIONS + 1];
	size_t count = sockets_prepare(ports->sockets, has_room(ports), descriptors);

	descriptors[count] = (struct pollfd){ ports->bell, POLLIN };
	UNLOCKED(&ports->lock);
	poll(descriptors, count + 1, (int)(CALL_POLL_INTERVAL * 1000));
	if (descriptors[count].revents)
		eventfd_read(ports->bell, &(eventfd_t){ 0 });
}

/* Copies the batch of that number, or else waits a little for it. */
static int fetch_batch(struct guest_ports *ports, struct errand *errand,
		       const struct trunk_head *head, struct buf *copy)
{
	LOCKED(&ports->lock);
	int r = check_token(ports, errand, head->token);
	if (r < 0)
		return r;

	ports->followed = monotonic_now();
	if (head->received == ports->made)
		make_batch(ports);
	if (head->received == ports->made) {
		await_sockets(ports);
		return 0;
	}

	const struct batch *batch = find_batch(ports, head->received);
	if (!batch)
		return -EAGAIN; /* A later follower has overtaken this one. */
	buf_add(copy, batch->bytes, batch->length);
	return 0;
}

int serve_ports_follow(struct guest_ports *ports, struct errand *errand)
{
	struct trunk_head head;
	AUTO_BUF batch = { 0 };

	int r = read_head(errand, &head);
	if (r == 0)
		r = errand_tell(errand, NULL, 0);
	while (r == 0 && errand_is_heard(errand)) {
		buf_truncate(&batch, 0);
		r = fetch_batch(ports, errand, &head, &batch);
		if (r == 0 && batch.length) {
			r = errand_tell(errand, batch.data, batch.length);
			head.received++;
		}
	}
	return r;
}
