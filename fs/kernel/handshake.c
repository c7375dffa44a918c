#include "handshake.h"

#include <linux/fuse.h>
#include <sys/uio.h>

/* Every thread that waits holds a buffer of this size. */
#define LONGEST_WRITE (256U * 1024)
/* Reads ahead and releases, which wait in the kernel past this number. */
#define BACKGROUND_REQUESTS 1024

static void op_init(void *context, struct fuse_conn_info *connection)
{
	const unsigned wanted = FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_AUTO_INVAL_DATA |
				FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_DONT_MASK;
	/* In turn: the kernel is to clear setuid bits; writes must come at once and in order; a
	 * link's target depends on where the link stands; and we copy every byte anyway. */
	const unsigned unwanted = FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_WRITEBACK_CACHE |
				  FUSE_CAP_ASYNC_DIO | FUSE_CAP_CACHE_SYMLINKS |
				  FUSE_CAP_SPLICE_READ;
	struct kernel *kernel = context;

	connection->want = (connection->want | (connection->capable & wanted)) & ~unwanted;
	connection->max_write = LONGEST_WRITE;
	connection->max_background = BACKGROUND_REQUESTS;
	connection->congestion_threshold = BACKGROUND_REQUESTS * 3 / 4;
	kernel->parallel_lookups_unsaid = connection->capable & FUSE_CAP_PARALLEL_DIROPS;
}

void add_handshake(struct fuse_lowlevel_ops *ops)
{
	ops->init = op_init;
}

#if FUSE_VERSION < FUSE_MAKE_VERSION(3, 17)

static bool is_reply(const struct fuse_out_header *header)
{
	return header->unique != 0; /* Else it is a notification. */
}

/* This libfuse leaves PARALLEL_DIROPS out of its reply. Without it, a lookup that waits for the
 * network makes every other in its directory wait too, beyond the reach of any signal. So we set
 * the flag in the one reply that follows op_init(). */
static ssize_t write_reply(int fd, struct iovec *parts, int count, void *context)
{
	struct kernel *kernel = context;

	if (kernel->parallel_lookups_unsaid && count == 2 &&
	    parts[1].iov_len >= FUSE_COMPAT_22_INIT_OUT_SIZE && is_reply(parts[0].iov_base)) {
		((struct fuse_init_out *)parts[1].iov_base)->flags |= FUSE_PARALLEL_DIROPS;
		kernel->parallel_lookups_unsaid = false;
	}
	return writev(fd, parts, count);
}

static ssize_t read_request(int fd, void *buffer, size_t size, void *context)
{
	return read(fd, buffer, size);
}

void prepare_handshake(struct kernel *kernel)
{
	static const struct fuse_custom_io io = { .writev = write_reply, .read = read_request };

	fuse_session_custom_io(kernel->session, &io, fuse_session_fd(kernel->session));
}

#else

void prepare_handshake(struct kernel *kernel)
{
}

#endif
