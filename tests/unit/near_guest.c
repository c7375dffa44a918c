#include "near_guest.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/localfs.h>

#include "dispatch.h"

#define OUTAGE 20.0

struct whole_guest {
	struct near_guest public;
	char *top;
	struct premises premises;

	pthread_rwlock_t life; /* Read by whoever uses the dispatch. */
	struct dispatch *dispatch;
	uint64_t incarnation;
};

struct near_errand {
	struct errand errand;
	struct call *asker;
};

static struct whole_guest *whole(struct near_guest *guest)
{
	return CONTAINER_OF(guest, struct whole_guest, public);
}

static bool has_asker_left(struct call *call)
{
	return call_check(CONTAINER_OF(call, struct near_errand, errand.call)->asker) < 0;
}

static int serve(struct whole_guest *guest, struct call *call, const struct question *question,
		 struct answer *answer)
{
	struct near_errand near = { ERRAND_INIT, call };
	struct errand *errand = &near.errand;
	AUTO_CLOSE int body = memfd_create("body", MFD_CLOEXEC);

	errand->call.abandoned = has_asker_left;
	errand->arguments = wire_reader(question->arguments.data, question->arguments.length);
	errand->inline_limit = LONGEST_INLINE;
	errand->body = body;
	for (size_t i = 0; i < question->body_parts; i++) {
		const struct iovec *part = &question->body[i];
		pwrite_all(body, part->iov_base, part->iov_len, (off_t)errand->body_left);
		errand->body_left += part->iov_len;
	}

	pthread_rwlock_rdlock(&guest->life);
	int r = dispatch_serve(guest->dispatch, question->kind, errand);
	answer->incarnation = guest->incarnation;
	pthread_rwlock_unlock(&guest->life);

	snprintf(call->why, sizeof(call->why), "%s", errand->call.why);
	answer->refused = r < 0 && r != -EAGAIN;
	if (r == 0 && errand->length > question->limit)
		r = -EMSGSIZE;
	if (r == 0) {
		buf_add(&answer->head, errand->reply.data, errand->reply.length);
		buf_add(&answer->body, errand->kept.data, errand->kept.length);
		if (errand->spilled >= 0)
			pread_all(errand->spilled, buf_reserve(&answer->body, errand->length),
				  errand->length, 0);
		buf_truncate(&answer->body, errand->length);
	}
	errand_free(errand);
	return r;
}

static int attempt(struct retry *retry, struct channel *channel, const struct question *question,
		   struct answer *answer)
{
	struct near_guest *guest = CONTAINER_OF(channel, struct near_guest, channel);
	enum fate fate = guest->decide ? guest->decide(guest->context, question) : FATE_SERVED;

	answer_free(answer);
	guest->attempts[question->kind]++;
	retry->may_have_run = true;
	if (fate == FATE_REQUEST_LOST)
		return -EAGAIN;

	int r = serve(whole(guest), retry->call, question, answer);
	if (guest->served)
		guest->served(guest->context, question);
	if (fate == FATE_REPLY_LOST) {
		answer_free(answer);
		return -EAGAIN;
	}
	if (r != -EAGAIN)
		retry_progress(retry);
	return r;
}

struct near_guest *near_guest_new(void)
{
	AUTO_FREE char *pattern = xasprintf("%s/e2bfs-unit.XXXXXX", getenv("TMPDIR") ?: "/tmp");
	struct whole_guest *guest = NEW(struct whole_guest);
	struct near_guest *public = &guest->public;

	umask(0);
	signal(SIGIO, SIG_IGN);
	guest->top = must_have(realpath(must_have(mkdtemp(pattern)), NULL));
	public->root = xasprintf("%s/root", guest->top);
	public->records = xasprintf("%s/spool/mounts/" NEAR_MOUNT_ID, guest->top);
	make_directories(public->root, 0755);
	make_directories(public->records, 0700);
	guest->premises = (struct premises){
		.mount_id = NEAR_MOUNT_ID,
		.spool = xasprintf("%s/spool", guest->top),
		.mailboxes = { public->records },
		.records = public->records,
	};

	public->channel = (struct channel){
		.attempt = attempt,
		.link = link_new(&(struct link_config){ .outage = OUTAGE }),
		.mount_id = NEAR_MOUNT_ID,
		.user = { .name = "user",
			  .uid = geteuid(),
			  .gid = getegid(),
			  .home = public->root },
	};
	pace_init(&public->channel.upload_pace);
	pace_init(&public->channel.download_pace);
	gauge_init(&public->channel.upload_gauge);
	gauge_init(&public->channel.download_gauge);

	pthread_rwlock_init(&guest->life, NULL);
	guest->dispatch = dispatch_new(&guest->premises);
	guest->incarnation = 1;
	return public;
}

void near_guest_free(struct near_guest *public)
{
	struct whole_guest *guest = whole(public);

	dispatch_free(guest->dispatch);
	link_free(public->channel.link);
	remove_tree(guest->top);
	premises_free(&guest->premises);
	free(public->root);
	free(guest->top);
	free(guest);
}

void near_guest_restart(struct near_guest *public)
{
	struct whole_guest *guest = whole(public);

	pthread_rwlock_wrlock(&guest->life);
	dispatch_free(guest->dispatch);
	guest->dispatch = dispatch_new(&guest->premises);
	guest->incarnation++;
	pthread_rwlock_unlock(&guest->life);
}

bool near_guest_tick(struct near_guest *guest, double silence)
{
	return dispatch_tick(whole(guest)->dispatch, silence);
}

void near_guest_goodbye(struct near_guest *guest)
{
	dispatch_goodbye(whole(guest)->dispatch);
}
