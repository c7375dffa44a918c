#include "inode_numbers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/table.h>
#include <e2bfs/base/text.h>

#define TABLE_NAME "numbers-v1"
#define BUCKETS 32768
#define WAYS 8
#define BUCKET_SIZE (WAYS * sizeof(struct entry))
#define NANOSECONDS 1000000000

/* In this machine's byte order. A bucket has its newest entry first. */
struct entry {
	uint64_t sealed_key; /* The key, mixed with the other fields. */
	uint64_t number;
	uint64_t guest_ctime, shown_ctime;
};

struct inode_numbers {
	int fd;
	uint64_t seed;
};

static int open_table(void)
{
	AUTO_FREE char *directory = NULL;

	if (cache_directory(&(struct call){ 0 }, "inodes", &directory) < 0)
		return -1;

	AUTO_FREE char *path = xasprintf("%s/" TABLE_NAME, directory);
	return open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
}

struct inode_numbers *inode_numbers_new(const char *sandbox_id)
{
	struct inode_numbers *numbers = NEW(struct inode_numbers);

	numbers->seed = hash_text(sandbox_id ?: "", 0);
	numbers->fd = open_table();
	return numbers;
}

void inode_numbers_free(struct inode_numbers *numbers)
{
	closep(&numbers->fd);
	free(numbers);
}

static uint64_t as_number(uint64_t bits)
{
	return bits >> 1 ?: 1;
}

uint64_t inode_numbers_invent(void)
{
	return as_number(random_u64());
}

static uint64_t key_of(const struct inode_numbers *numbers, const struct file_id *id)
{
	return hash_u64(id->inode, hash_u64(id->device, numbers->seed));
}

static uint64_t seal(uint64_t key, const struct entry *entry)
{
	return hash_u64(key, hash_u64(entry->number, entry->guest_ctime ^ entry->shown_ctime));
}

static uint64_t nanoseconds(struct timespec time)
{
	return (uint64_t)time.tv_sec * NANOSECONDS + (uint64_t)time.tv_nsec;
}

static off_t bucket_offset(uint64_t key)
{
	return (off_t)(key % BUCKETS * BUCKET_SIZE);
}

/* The key's place in its bucket, or WAYS. */
static size_t load(const struct inode_numbers *numbers, uint64_t key, struct entry bucket[WAYS])
{
	size_t way = 0;

	memset(bucket, 0, BUCKET_SIZE);
	pread_all(numbers->fd, bucket, BUCKET_SIZE, bucket_offset(key));
	while (way < WAYS &&
	       !(bucket[way].number && bucket[way].sealed_key == seal(key, &bucket[way])))
		way++;
	return way;
}

/* An exception that was forgotten would give two files one number. */
static void move_to_memory(struct inode_numbers *numbers)
{
	AUTO_CLOSE int full = numbers->fd;

	numbers->fd = memfd_create(TABLE_NAME, MFD_CLOEXEC);
	sendfile(numbers->fd, full, &(off_t){ 0 }, bucket_offset(BUCKETS - 1) + BUCKET_SIZE);
}

static void store(struct inode_numbers *numbers, uint64_t key, struct entry entry)
{
	struct entry bucket[WAYS];
	size_t way = load(numbers, key, bucket);

	memmove(bucket + 1, bucket, (way < WAYS ? way : WAYS - 1) * sizeof(entry));
	entry.sealed_key = seal(key, &entry);
	bucket[0] = entry;
	if (pwrite_all(numbers->fd, bucket, sizeof(bucket), bucket_offset(key)) == 0)
		return;
	move_to_memory(numbers);
	pwrite_all(numbers->fd, bucket, sizeof(bucket), bucket_offset(key));
}

uint64_t inode_numbers_find(struct inode_numbers *numbers, struct file_status *status)
{
	uint64_t key = key_of(numbers, &status->id);
	struct entry bucket[WAYS];
	size_t way = load(numbers, key, bucket);

	if (way == WAYS)
		return as_number(key);

	const struct entry *entry = &bucket[way];
	if (entry->guest_ctime == nanoseconds(status->ctime))
		status->ctime =
			(struct timespec){ .tv_sec = (time_t)(entry->shown_ctime / NANOSECONDS),
					   .tv_nsec = (long)(entry->shown_ctime % NANOSECONDS) };
	return entry->number;
}

void inode_numbers_assign(struct inode_numbers *numbers, const struct file_status *status,
			  uint64_t number, struct timespec shown_ctime)
{
	store(numbers, key_of(numbers, &status->id),
	      (struct entry){ .number = number,
			      .guest_ctime = nanoseconds(status->ctime),
			      .shown_ctime = nanoseconds(shown_ctime) });
}

void inode_numbers_retire(struct inode_numbers *numbers, const struct file_id *id)
{
	store(numbers, key_of(numbers, id), (struct entry){ .number = inode_numbers_invent() });
}
