#include "packing.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/thread.h>

#include "deflate.h"

#define MOST_PACKERS 4 /* Each takes about 1 MiB. */

static struct {
	pthread_mutex_t lock;
	pthread_cond_t ended;
	unsigned count;
} packers = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

static void begin_packing(void)
{
	LOCKED(&packers.lock);
	while (packers.count == MOST_PACKERS)
		pthread_cond_wait(&packers.ended, &packers.lock);
	packers.count++;
}

static void end_packing(void)
{
	LOCKED(&packers.lock);
	packers.count--;
	pthread_cond_signal(&packers.ended);
}

static bool copy_out(struct packable source, char *buffer, size_t length, uint64_t offset)
{
	if (!source.bytes)
		return pread_all(source.fd, buffer, length, (off_t)offset) == (ssize_t)length;
	memcpy(buffer, source.bytes + offset, length);
	return true;
}

static bool samples_shrink(struct packable source, unsigned least_gain)
{
	size_t each = MIN(source.length / PACKING_SAMPLES, PACKING_SAMPLE);
	size_t length = each * PACKING_SAMPLES;
	AUTO_FREE char *samples = xmalloc(length);
	AUTO_FREE struct deflater *deflater = deflater_new(length);
	AUTO_BUF packed = { 0 };

	for (size_t i = 0; i < PACKING_SAMPLES; i++)
		if (!copy_out(source, samples + i * each, each,
			      i * (source.length / PACKING_SAMPLES)))
			return false;
	deflate_stretch(deflater, samples, length, &packed);
	return packed.length * 100 <= length * (100 - least_gain);
}

bool is_worth_packing(struct packable source, unsigned least_gain)
{
	if (!least_gain || source.length < SHORTEST_PACKED)
		return false;

	begin_packing();
	bool worth = samples_shrink(source, least_gain);
	end_packing();
	return worth;
}

static int pack_stretches(struct packable source,
			  int (*take)(void *context, const void *bytes, size_t length),
			  void *context)
{
	AUTO_FREE char *stretch = xmalloc(MIN(source.length, LONGEST_STRETCH));
	AUTO_FREE struct deflater *deflater = deflater_new(MIN(source.length, LONGEST_STRETCH));
	AUTO_BUF packed = { 0 };
	int r = 0;

	for (uint64_t done = 0; done < source.length && r == 0; done += LONGEST_STRETCH) {
		size_t length = MIN(source.length - done, LONGEST_STRETCH);
		if (!copy_out(source, stretch, length, done))
			return -EIO;
		buf_truncate(&packed, 0);
		deflate_stretch(deflater, stretch, length, &packed);
		if (done + length == source.length)
			deflate_finish(&packed);
		r = take(context, packed.data, packed.length);
	}
	return r;
}

int pack(struct packable source, int (*take)(void *context, const void *bytes, size_t length),
	 void *context)
{
	begin_packing();
	int r = pack_stretches(source, take, context);
	end_packing();
	return r;
}
