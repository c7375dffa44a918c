#include "flow.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

/* Connections take turns of this length on the link, so that none queues behind a bulk transfer.
 * A few turns are booked ahead, so that the link stays full when we are woken late. */
static const double TURN = 0.002;
static const double BOOKED_AHEAD = 0.008;

enum {
	SMALLEST_SEGMENT = 1460,
	LARGEST_SEGMENT = 256 * 1024
};

void flow_init(struct flow *flow, struct link *link, enum direction direction)
{
	*flow = (struct flow){ .link = link, .direction = direction };
	STAILQ_INIT(&flow->travelling);
	STAILQ_INIT(&flow->unacknowledged);
}

static void acknowledge_first(struct flow *flow)
{
	struct segment *segment = STAILQ_FIRST(&flow->unacknowledged);

	STAILQ_REMOVE_HEAD(&flow->unacknowledged, next);
	flow->in_flight -= segment->size;
	free(segment);
}

void flow_clear(struct flow *flow)
{
	STAILQ_CONCAT(&flow->unacknowledged, &flow->travelling);
	while (!STAILQ_EMPTY(&flow->unacknowledged))
		acknowledge_first(flow);
	flow->blocked = false;
}

/* Makes a segment, or shrinks one that has not been sent. */
static struct segment *segment_resize(struct segment *old, size_t size)
{
	struct segment *segment = realloc(old, sizeof(*segment) + size);

	if (!segment)
		err(EXIT_FAILURE, "holding bytes in flight");
	segment->size = size;
	segment->delivered = 0;
	return segment;
}

struct segment *segment_from_text(const char *text)
{
	struct segment *segment = segment_resize(NULL, strlen(text));

	memcpy(segment->data, text, segment->size);
	return segment;
}

struct segment *flow_read(const struct flow *flow, int fd)
{
	const struct settings *settings = &flow->link->settings;
	double size = MIN(LARGEST_SEGMENT, settings->window - (double)flow->in_flight);

	if (settings->rate > 0)
		size = MIN(size, MAX(SMALLEST_SEGMENT, settings->rate * TURN));

	struct segment *segment = segment_resize(NULL, (size_t)size);
	ssize_t got = recv(fd, segment->data, segment->size, 0);
	if (got < 0 && errno == EAGAIN) {
		free(segment);
		return NULL;
	}
	return segment_resize(segment, (size_t)MAX(got, 0));
}

void flow_send(struct flow *flow, struct segment *segment, double delay)
{
	struct link *link = flow->link;
	double *busy_until = &link->busy_until[flow->direction];

	*busy_until = MAX(*busy_until, link->now);
	if (link->settings.rate > 0)
		*busy_until += (double)segment->size / link->settings.rate;
	segment->due = *busy_until + delay + link->settings.rtt / 2;
	flow->in_flight += segment->size;
	STAILQ_INSERT_TAIL(&flow->travelling, segment, next);
}

bool flow_has_room(struct flow *flow, double *wake)
{
	const struct link *link = flow->link;
	const struct segment *oldest;

	while ((oldest = STAILQ_FIRST(&flow->unacknowledged)) && oldest->due <= link->now)
		acknowledge_first(flow);
	if ((double)flow->in_flight + 1 > link->settings.window) {
		if (oldest)
			wake_by(wake, oldest->due);
		return false;
	}

	double bookable = link->busy_until[flow->direction] - BOOKED_AHEAD;
	if (bookable > link->now)
		wake_by(wake, bookable);
	return bookable <= link->now;
}

/* Returns whether all of the segment has been written. */
static bool write_segment(struct flow *flow, struct segment *segment, int fd)
{
	ssize_t sent = send(fd, segment->data + segment->delivered,
			    segment->size - segment->delivered, MSG_NOSIGNAL);

	if (sent < 0 && errno != EAGAIN) {
		flow->finished = true;
		return false;
	}
	if (sent > 0) {
		segment->delivered += (size_t)sent;
		flow->link->counters.bytes[flow->direction] += sent;
	}
	flow->blocked = segment->delivered < segment->size;
	return !flow->blocked;
}

void flow_deliver(struct flow *flow, int fd, double *wake)
{
	const struct link *link = flow->link;
	struct segment *segment;

	while (!flow->blocked && !flow->finished && (segment = STAILQ_FIRST(&flow->travelling))) {
		if (segment->due > link->now) {
			wake_by(wake, segment->due);
		} else if (segment->size == 0) {
			shutdown(fd, SHUT_WR);
			flow->finished = true;
		} else if (write_segment(flow, segment, fd)) {
			STAILQ_REMOVE_HEAD(&flow->travelling, next);
			segment->due = link->now + link->settings.rtt / 2;
			STAILQ_INSERT_TAIL(&flow->unacknowledged, segment, next);
			continue;
		}
		return;
	}
}
