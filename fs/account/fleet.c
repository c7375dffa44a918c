#include "fleet.h"

#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "keeper.h"
#include "member_directory.h"

#define ROUND_SECONDS 0.2
#define MOST_WORKERS 16
/* A gone sandbox keeps its name, for its state and its logs, for this long or -o timeout. */
#define LONGEST_AFTERLIFE 300.0

struct fleet {
	struct mount *mount;
	struct item directory;
	struct workers *workers;
	atomic_bool stopping;

	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct table by_id;
	struct list members, departed; /* The departed have no name, but may be in use. */
	unsigned busy_count;
};

struct errand {
	struct fleet *fleet;
	struct member *member;
	void (*run)(struct fleet *fleet, struct member *member);
};

static void tend(struct fleet *fleet, struct member *member)
{
	keeper_tend(&(struct call){ .stop = &fleet->stopping }, member);
}

/* The kernel would keep the names, and so the member, until it runs short of memory. */
static void evict(struct fleet *fleet, struct member *member)
{
	struct item root = sandbox_directory_root(member->directory);
	AUTO(listing_free) struct listing listing = { 0 };
	struct listed_name child;

	root.ops->list(&(struct call){ 0 }, root, &listing);
	for (size_t position = 0; listing_next(&listing, &position, &child);)
		mount_forget(fleet->mount, root, child.name);
	mount_forget(fleet->mount, fleet->directory, member->id);
}

static void run_errand(void *context)
{
	AUTO_FREE struct errand *errand = context;
	struct fleet *fleet = errand->fleet;

	errand->run(fleet, errand->member);

	LOCKED(&fleet->lock);
	errand->member->busy = false;
	fleet->busy_count--;
	pthread_cond_signal(&fleet->wake);
}

static void send_worker(struct fleet *fleet, struct member *member,
			void (*run)(struct fleet *fleet, struct member *member))
{
	struct errand *errand = NEW(struct errand);

	*errand = (struct errand){ fleet, member, run };
	member->busy = true;
	fleet->busy_count++;
	workers_run(fleet->workers, run_errand, errand);
}

static void free_member(void *member)
{
	member_free(member);
}

static bool is_long_gone(struct member *member)
{
	LOCKED(&member->lock);
	double afterlife = MIN(member->mount->options.timeout, LONGEST_AFTERLIFE);

	if (member->info.state != SANDBOX_GONE ||
	    monotonic_now() - member->state_since <= afterlife)
		return false;
	/* Work that goes on shows the API to be mistaken. */
	return !member->sandbox || member->blocked || !member_has_work(member);
}

static void dismiss(struct fleet *fleet, struct member *member)
{
	table_remove(&fleet->by_id, &member->slot);
	list_remove(&member->link);
	list_append(&fleet->departed, &member->link);
	send_worker(fleet, member, evict);
}

static void make_round(struct fleet *fleet)
{
	struct list served;

	list_init(&served);
	LIST_EACH(member, &fleet->members, struct member, link) {
		if (member->busy || fleet->busy_count == MOST_WORKERS)
			continue;
		if (fleet->directory.ops && is_long_gone(member)) {
			dismiss(fleet, member);
		} else if (keeper_is_due(member)) {
			send_worker(fleet, member, tend);
			list_remove(&member->link);
			list_append(&served, &member->link);
		}
	}
	/* To the back of the queue, so that when workers are short, all get their turn. */
	LIST_EACH(member, &served, struct member, link) {
		list_remove(&member->link);
		list_append(&fleet->members, &member->link);
	}

	LIST_EACH(member, &fleet->departed, struct member, link) {
		if (!member->busy && member->references == 0 &&
		    !sandbox_directory_in_use(member->directory)) {
			list_remove(&member->link);
			workers_run(fleet->workers, free_member, member);
		}
	}
}

static void watch(void *context)
{
	struct fleet *fleet = context;

	LOCKED(&fleet->lock);
	while (!fleet->stopping) {
		make_round(fleet);
		cond_wait_for(&fleet->wake, &fleet->lock, ROUND_SECONDS);
	}
}

struct fleet *fleet_new(struct mount *mount, struct item directory)
{
	struct fleet *fleet = NEW(struct fleet);

	fleet->mount = mount;
	fleet->directory = directory;
	fleet->workers = workers_new();
	pthread_mutex_init(&fleet->lock, NULL);
	pthread_cond_init(&fleet->wake, NULL);
	list_init(&fleet->members);
	list_init(&fleet->departed);
	workers_run(fleet->workers, watch, fleet);
	return fleet;
}

static void free_all(struct workers *workers, struct list *members)
{
	LIST_EACH(member, members, struct member, link) {
		if (sandbox_directory_sandbox(member->directory))
			workers_run(workers, free_member, member);
		else
			member_free(member);
	}
}

void fleet_free(struct fleet *fleet)
{
	if (!fleet)
		return;

	fleet->stopping = true;
	pthread_cond_signal(&fleet->wake);
	workers_free(fleet->workers);

	struct workers *closers = workers_new();
	free_all(closers, &fleet->members);
	free_all(closers, &fleet->departed);
	workers_free(closers);
	table_free(&fleet->by_id);
	free(fleet);
}

static struct member *find(struct fleet *fleet, const char *id)
{
	TABLE_EACH(member, &fleet->by_id, hash_text(id, 0), struct member, slot) {
		if (streq(member->id, id)) {
			member->references++;
			return member;
		}
	}
	return NULL;
}

struct member *fleet_find(struct fleet *fleet, const char *id)
{
	LOCKED(&fleet->lock);
	return find(fleet, id);
}

struct member *fleet_admit(struct fleet *fleet, const struct sandbox_info *info, double asked)
{
	LOCKED(&fleet->lock);
	struct member *member = find(fleet, info->id);

	if (!member) {
		AUTO_FREE char *place = xasprintf("sandboxes/%s/", info->id);
		member = member_new(fleet->mount, info->id, fleet->directory.ops ? place : "");
		member->references++;
		table_insert(&fleet->by_id, &member->slot, hash_text(info->id, 0));
		list_append(&fleet->members, &member->link);
	}
	member_learn(member, info, asked);
	return member;
}

void fleet_drop(struct member *member)
{
	member->references--;
}

void fleet_note_absent(struct fleet *fleet, double asked)
{
	const struct sandbox_info gone = { .state = SANDBOX_GONE };

	/* Pages can miss a sandbox, which is no ground to fail its calls: the keeper asks by ID. */
	LOCKED(&fleet->lock);
	LIST_EACH(member, &fleet->members, struct member, link)
		if (!sandbox_directory_sandbox(member->directory))
			member_learn(member, &gone, asked);
}

void fleet_list(struct fleet *fleet, struct listing *out)
{
	LOCKED(&fleet->lock);
	LIST_EACH(member, &fleet->members, struct member, link)
		if (member_state(member) != SANDBOX_GONE)
			listing_add(out, member->id,
				    item_inode(sandbox_directory_root(member->directory)), S_IFDIR);
}

size_t fleet_size(struct fleet *fleet)
{
	LOCKED(&fleet->lock);
	size_t count = fleet->by_id.count;

	LIST_EACH(member, &fleet->departed, struct member, link)
		count++;
	return count;
}
