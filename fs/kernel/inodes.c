#include "inodes.h"

#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/table.h>
#include <e2bfs/base/thread.h>

#include "signals.h"

#define LONGEST_LEASE 86400.0
#define EXPIRY_SLOTS 1024
#define ATTRIBUTES_ONLY (-1)
#define REPEAT_INTERVAL 0.01 /* Seconds, as is the next. */
#define LONGEST_REPEATED 10.0

struct inode {
	struct table_slot slot;
	struct item item;
	uint64_t lookups;
	struct list leased;
	double lease_end;
};

/* It may overtake the reply that makes its inode known, which the kernel takes in only when the
 * caller next runs. It is then repeated. */
struct expiry {
	struct item item; /* Not held. */
	double began;
};

struct inodes {
	/* Keeps the session while a name is dropped. No request takes it, as that waits for them.
	 */
	pthread_mutex_t names_lock;
	/* Taken next, and held while the kernel is told, so that no expiry returns while another
	 * is still doing its work. */
	pthread_mutex_t session_lock;
	struct fuse_session *session;
	struct buf missed; /* Expiries. */
	struct workers *repeater;
	atomic_bool unsettled; /* An expiry is being sent, or the repeater runs. */

	pthread_mutex_t lock;
	struct table table;
	struct inode *root;
	struct list leased;
	/* When items last expired. By hash, since an item may be on its way into the table. */
	uint64_t expired_at[EXPIRY_SLOTS], all_expired_at;
	_Atomic uint64_t epoch;
};

struct inodes *inodes_new(void)
{
	struct inodes *inodes = NEW(struct inodes);

	pthread_mutex_init(&inodes->names_lock, NULL);
	pthread_mutex_init(&inodes->session_lock, NULL);
	pthread_mutex_init(&inodes->lock, NULL);
	list_init(&inodes->leased);
	inodes->repeater = workers_new();
	return inodes;
}

void inodes_free(struct inodes *inodes)
{
	workers_free(inodes->repeater);
	free(inodes);
}

static struct inode *inode_of(const struct inodes *inodes, fuse_ino_t id)
{
	return id == FUSE_ROOT_ID ? inodes->root : (struct inode *)(uintptr_t)id;
}

static fuse_ino_t id_of(const struct inodes *inodes, const struct inode *inode)
{
	return inode == inodes->root ? FUSE_ROOT_ID : (uintptr_t)inode;
}

static struct inode *find(const struct inodes *inodes, struct item item)
{
	uint64_t hash = item_hash(item);

	TABLE_EACH(inode, &inodes->table, hash, struct inode, slot)
		if (item_equal(inode->item, item))
			return inode;
	return NULL;
}

static struct inode *insert(struct inodes *inodes, struct item item)
{
	struct inode *inode = NEW(struct inode);

	inode->item = item;
	list_init(&inode->leased);
	table_insert(&inodes->table, &inode->slot, item_hash(item));
	return inode;
}

static void destroy(struct inode *inode)
{
	item_drop(inode->item);
	free(inode);
}

void inodes_open(struct inodes *inodes, struct fuse_session *session, struct item root)
{
	item_hold(root);
	LOCKED(&inodes->session_lock);
	LOCKED(&inodes->lock);
	inodes->session = session;
	inodes->root = insert(inodes, root);
}

static struct table take_table(struct inodes *inodes)
{
	LOCKED(&inodes->names_lock);
	LOCKED(&inodes->session_lock);
	LOCKED(&inodes->lock);
	struct table table = inodes->table;

	inodes->session = NULL;
	inodes->table = (struct table){ 0 };
	list_init(&inodes->leased);
	return table;
}

void inodes_close(struct inodes *inodes)
{
	AUTO(table_free) struct table table = take_table(inodes);

	for (size_t i = 0; i < table.bucket_count; i++) {
		for (struct table_slot *slot = table.buckets[i], *next; slot; slot = next) {
			next = slot->next;
			destroy(CONTAINER_OF(slot, struct inode, slot));
		}
	}
}

struct item inodes_item(struct inodes *inodes, fuse_ino_t id)
{
	return inode_of(inodes, id)->item;
}

uint64_t inodes_epoch(struct inodes *inodes)
{
	return inodes->epoch;
}

static double grant(struct inodes *inodes, struct inode *inode, double valid_for, uint64_t epoch)
{
	uint64_t expired_at = inodes->expired_at[inode->slot.hash % EXPIRY_SLOTS];

	if (!(valid_for > 0) || MAX(expired_at, inodes->all_expired_at) > epoch)
		return 0;

	double lease = MIN(valid_for, LONGEST_LEASE);
	double end = monotonic_now() + lease + LEASE_SLACK;
	inode->lease_end = MAX(inode->lease_end, end);
	if (list_empty(&inode->leased))
		list_append(&inodes->leased, &inode->leased);
	return lease;
}

double inodes_lease(struct inodes *inodes, fuse_ino_t id, double valid_for, uint64_t epoch)
{
	LOCKED(&inodes->lock);
	return grant(inodes, inode_of(inodes, id), valid_for, epoch);
}

struct fuse_entry_param inodes_remember(struct inodes *inodes, const struct entry *entry,
					uint64_t epoch)
{
	struct fuse_entry_param reply = { .attr = entry->attributes.stat };

	pthread_mutex_lock(&inodes->lock);
	struct inode *known = find(inodes, entry->item);
	struct inode *inode = known ? known : insert(inodes, entry->item);
	inode->lookups++;
	reply.ino = id_of(inodes, inode);
	reply.attr_timeout = grant(inodes, inode, entry->attributes.valid_for, epoch);
	reply.entry_timeout = entry->permanent ? LONGEST_LEASE : reply.attr_timeout;
	pthread_mutex_unlock(&inodes->lock);

	if (known)
		item_drop(entry->item);
	return reply;
}

static bool remove_if_last(struct inodes *inodes, struct inode *inode, uint64_t lookups)
{
	LOCKED(&inodes->lock);
	inode->lookups -= MIN(lookups, inode->lookups);
	if (inode->lookups || inode == inodes->root)
		return false;

	table_remove(&inodes->table, &inode->slot);
	list_remove(&inode->leased);
	return true;
}

void inodes_forget(struct inodes *inodes, fuse_ino_t id, uint64_t lookups)
{
	struct inode *inode = inode_of(inodes, id);

	if (remove_if_last(inodes, inode, lookups))
		destroy(inode);
}

static void end_lease(struct inode *inode, double now, struct buf *expiries)
{
	if (inode->lease_end > now)
		buf_add(expiries, &(struct expiry){ inode->item, now }, sizeof(struct expiry));
	inode->lease_end = 0;
	list_remove(&inode->leased);
}

/* Adds an expiry for each lease that was still running. */
static void end_leases(struct inodes *inodes, const struct item *item, struct buf *expiries)
{
	double now = monotonic_now();

	LOCKED(&inodes->lock);
	if (item) {
		struct inode *inode = find(inodes, *item);
		inodes->expired_at[item_hash(*item) % EXPIRY_SLOTS] = ++inodes->epoch;
		if (inode)
			end_lease(inode, now, expiries);
	} else {
		inodes->all_expired_at = ++inodes->epoch;
		LIST_EACH(inode, &inodes->leased, struct inode, leased)
			end_lease(inode, now, expiries);
	}
}

/* 0 if the kernel does not know the item. */
static fuse_ino_t known_id(struct inodes *inodes, struct item item)
{
	LOCKED(&inodes->lock);
	struct inode *inode = find(inodes, item);

	return inode ? id_of(inodes, inode) : 0;
}

/* Unlike names and pages, attributes are dropped without waiting for any request. */
static void send_expiries(struct inodes *inodes, const struct buf *expiries)
{
	for (size_t i = 0; i < expiries->length / sizeof(struct expiry); i++) {
		const struct expiry *expiry = (const struct expiry *)expiries->data + i;
		fuse_ino_t id = known_id(inodes, expiry->item);
		if (!id)
			continue;

		int r = fuse_lowlevel_notify_inval_inode(inodes->session, id, ATTRIBUTES_ONLY, 0);
		if (r == -ENOENT && monotonic_now() < expiry->began + LONGEST_REPEATED)
			buf_add(&inodes->missed, expiry, sizeof(*expiry));
	}
}

static void repeat_missed(struct inodes *inodes)
{
	AUTO_BUF expiries = inodes->missed;

	inodes->missed = (struct buf){ 0 };
	send_expiries(inodes, &expiries);
}

static void run_repeater(void *context)
{
	struct inodes *inodes = context;

	for (bool more = true; more;) {
		call_sleep(&(struct call){ 0 }, REPEAT_INTERVAL);
		LOCKED(&inodes->session_lock);
		repeat_missed(inodes);
		inodes->unsettled = more = inodes->missed.length > 0;
	}
}

void inodes_expire(struct inodes *inodes, const struct item *item)
{
	AUTO_BUF expiries = { 0 };

	LOCKED(&inodes->session_lock);
	bool was_repeating = atomic_exchange(&inodes->unsettled, true);
	end_leases(inodes, item, &expiries);
	send_expiries(inodes, &expiries);
	inodes->unsettled = was_repeating || inodes->missed.length > 0;
	if (inodes->unsettled && !was_repeating)
		workers_run(inodes->repeater, run_repeater, inodes);
}

void inodes_repeat_expiries(struct inodes *inodes)
{
	if (!inodes->unsettled)
		return;
	LOCKED(&inodes->session_lock);
	repeat_missed(inodes);
}

/* Some kernels ignore a store of no bytes. */
void inodes_lengthen(struct inodes *inodes, struct item file, off_t size, char last)
{
	fuse_ino_t id = known_id(inodes, file);
	struct fuse_bufvec bytes = FUSE_BUFVEC_INIT(1);

	bytes.buf[0].mem = &last;
	if (id && signals_postpone()) {
		fuse_lowlevel_notify_store(inodes->session, id, size - 1, &bytes, 0);
		signals_resume();
	}
}

void inodes_drop_name(struct inodes *inodes, struct item directory, const char *name)
{
	LOCKED(&inodes->names_lock);
	fuse_ino_t id = known_id(inodes, directory);

	if (id && signals_postpone()) {
		fuse_lowlevel_notify_inval_entry(inodes->session, id, name, strlen(name));
		signals_resume();
	}
}

void inodes_drop_pages(struct inodes *inodes, struct item file, off_t from)
{
	fuse_ino_t id = known_id(inodes, file);

	if (id && signals_postpone()) {
		fuse_lowlevel_notify_inval_inode(inodes->session, id, from, 0);
		signals_resume();
	}
}
