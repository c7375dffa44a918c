#include "intake.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#define PIECE (64UL << 10)
#define FREE_STEP (1L << 20)
#define KEYS_AHEAD (64UL << 10)

void intake_close(struct intake *intake)
{
	closep(&intake->sink);
	closep(&intake->stored);
	intake->sink = intake->stored = -1;
	buf_free(&intake->keys);
}

/* The count that was taken. */
static size_t give(struct intake *intake, const char *bytes, size_t length)
{
	ssize_t count = write(intake->sink, bytes, length);

	if (count < 0 && errno != EAGAIN)
		intake_close(intake);
	return MAX(count, 0);
}

/* False if there is nothing to give. */
static bool give_stored(struct intake *intake)
{
	char buffer[PIECE];
	ssize_t length = pread(intake->stored, buffer, sizeof(buffer), intake->given);

	if (length <= 0)
		return false;
	intake->given += (off_t)give(intake, buffer, length);
	if (intake->given - intake->freed >= FREE_STEP) {
		intake->freed = intake->given;
		fallocate(intake->stored, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  intake->freed);
	}
	return true;
}

void intake_advance(struct intake *intake)
{
	intake->blocked = give_stored(intake);
	if (intake->blocked)
		return;

	size_t count =
		intake->keys.length ? give(intake, intake->keys.data, intake->keys.length) : 0;
	if (count)
		buf_consume(&intake->keys, count);
	if (intake->ends && !intake->is_terminal)
		intake_close(intake);
}

bool intake_has_more(const struct intake *intake)
{
	return intake->sink >= 0 && (intake->blocked || intake->keys.length);
}

/* One that is new begins wherever it says, in the place of the one that has been silent longest. */
static struct typist *find_typist(struct intake *intake, const struct order *order)
{
	struct typist found = { order->id, order->offset };
	size_t place = 0;

	while (place < MOST_TYPISTS - 1 && intake->typists[place].id != order->id)
		place++;
	if (intake->typists[place].id == order->id)
		found = intake->typists[place];
	memmove(&intake->typists[1], &intake->typists[0], place * sizeof(found));
	intake->typists[0] = found;
	return &intake->typists[0];
}

static int64_t take_keys(struct intake *intake, const struct order *order)
{
	struct typist *typist = find_typist(intake, order);

	if (typist->offset < order->offset)
		return -EPROTO;

	uint64_t known = typist->offset - order->offset;
	if (known < order->length && intake->keys.length < KEYS_AHEAD) {
		buf_add(&intake->keys, order->keys + known, order->length - known);
		typist->offset = order->offset + order->length;
	}
	return (int64_t)typist->offset;
}

int64_t intake_obey(struct intake *intake, const struct order *order)
{
	if (intake->sink < 0)
		return -EPIPE;

	int64_t answer = order->kind == ORDER_KEYS ? take_keys(intake, order) : intake->given;
	intake->ends |= order->kind == ORDER_INPUT_ENDS;
	intake_advance(intake);
	return answer;
}
