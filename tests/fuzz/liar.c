#include "liar.h"

#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/wire/changes.h>
#include <e2bfs/wire/deltas.h>
#include <e2bfs/wire/events.h>
#include <e2bfs/wire/reads.h>

#include "fuzz.h"

#define MOUNT_ID "0123456789abcdef0123456789ab"
#define USER 1000

const char *pick_name(struct dice *dice)
{
	static const char *const names[] = {
		"a", "b", "c", "a", "b", "home", "a.lock", (HIDDEN_PREFIX MOUNT_ID "-1"),
	};

	return PICK(dice, names);
}

off_t pick_size(struct dice *dice)
{
	static const off_t sizes[] = { 0, 1, 100, 100, 5000, 300000, 1500000, INT64_MAX };

	return PICK(dice, sizes);
}

static int pick_error(struct dice *dice)
{
	static const int errors[] = { ESTALE, ESTALE, ENOENT, EACCES, EEXIST, ENOSPC, EFBIG, EIO };

	return one_in(dice, 12) ? PICK(dice, errors) : 0;
}

static mode_t pick_type(struct dice *dice)
{
	static const mode_t types[] = { S_IFREG, S_IFREG, S_IFREG, S_IFDIR,
					S_IFDIR, S_IFDIR, S_IFLNK, S_IFIFO };

	return PICK(dice, types);
}

static struct timespec pick_time(struct dice *dice)
{
	static const time_t times[] = { 1, 1, 1, 2, 0, INT64_MAX, INT64_MIN };

	return (struct timespec){ PICK(dice, times) };
}

/* It is mostly the file that was asked about, if that is known. */
static struct sighting pick_sighting(struct liar *liar, mode_t type, struct file_id id)
{
	struct dice *dice = &liar->dice;
	struct timespec time = pick_time(dice);

	if (!id.inode || one_in(dice, 10))
		id = (struct file_id){ .mount = one_in(dice, 30),
				       .inode = (roll(dice, 16) + 1) % 16 };
	return (struct sighting){
		.stamp = one_in(dice, 20) ? 1 : ++liar->stamp,
		.status = { .id = id,
			    .size = pick_size(dice),
			    .mode = type | (one_in(dice, 10) ? ALLPERMS : 0755),
			    .mtime = time,
			    .ctime = time,
			    .uid = one_in(dice, 20) ? 0 : USER,
			    .links = one_in(dice, 5) ? roll(dice, 4) - 1 : 1,
			    .rights = one_in(dice, 30) ? 0 : R_OK | W_OK | X_OK,
			    .traits = one_in(dice, 5) ? roll(dice, ALL_TRAITS + 1) : 0 },
		.target = one_in(dice, 5) ? "" : "a",
	};
}

static void add_entry(struct liar *liar, struct wire *out, const char *name)
{
	struct view_entry entry = {
		name,
		pick_sighting(liar, pick_type(&liar->dice), (struct file_id){ 0 }),
	};

	wire_view_entry(out, &entry);
}

static void add_view(struct liar *liar, struct wire *out, const struct look_item *item,
		     unsigned depth)
{
	static const enum coverage listings[] = { COVERAGE_ALL, COVERAGE_ALL, COVERAGE_ALL,
						  COVERAGE_UNCHANGED, COVERAGE_TOO_MANY };
	struct dice *dice = &liar->dice;
	struct view view = { depth, depth ? pick_name(dice) : "", pick_error(dice) };

	if (!view.error || one_in(dice, 2))
		view.sighting = pick_sighting(liar, S_IFDIR, item->place.directory.id);
	if (view.sighting.stamp && (!view.error || one_in(dice, 2)))
		view.coverage = item->lists ? PICK(dice, listings) : COVERAGE_NAME;
	wire_view(out, &view);

	if (view.coverage == COVERAGE_NAME && *item->place.name && !one_in(dice, 3))
		add_entry(liar, out, item->place.name);
	if (view.coverage == COVERAGE_ALL)
		for (unsigned count = roll(dice, 6); count; count--)
			add_entry(liar, out, pick_name(dice));
	if (view.coverage == COVERAGE_NAME || view.coverage == COVERAGE_ALL)
		wire_view_entry(out, &(struct view_entry){ "" });
}

static void answer_look(struct liar *liar, struct wire *in, struct answer *answer)
{
	wire_number(in, 0, SIZE_MAX);
	while (wire_has_more(in)) {
		struct look_item item = { 0 };
		unsigned depth = 0;

		wire_look_item(in, &item);
		do {
			add_view(liar, WIRE_WRITER(&answer->body), &item, depth);
			depth = 1 + roll(&liar->dice, depth + 1);
		} while (item.descends && one_in(&liar->dice, 2));
	}
}

static void answer_read(struct liar *liar, struct wire *in, struct answer *answer)
{
	while (wire_has_more(in)) {
		struct read_item item = { 0 };
		struct read_result result = { pick_error(&liar->dice) };

		wire_read_item(in, &item);
		if (!result.error) {
			result.sighting = pick_sighting(liar, S_IFREG, item.file.id);
			off_t size = result.sighting.status.size;
			result.fingerprint = (struct fingerprint){ .size = size, .hash = 1 };
			result.known_holds = !one_in(&liar->dice, 5);
			result.length =
				MIN(item.extent.length, (size_t)MAX(size - item.extent.offset, 0));
		}
		wire_read_result(WIRE_WRITER(&answer->head), &result);
		memset(buf_reserve(&answer->body, result.length), 'x', result.length);
		buf_truncate(&answer->body, answer->body.length + result.length);
	}
}

static struct outcome pick_outcome(struct liar *liar, const struct change *change)
{
	struct dice *dice = &liar->dice;
	struct outcome outcome = { .error = pick_error(dice), .stamp = ++liar->stamp };
	mode_t type = change->kind == CHANGE_MAKE ? change->make.what.mode & S_IFMT : S_IFREG;

	if (!one_in(dice, 10))
		outcome.subject = pick_sighting(liar, one_in(dice, 5) ? pick_type(dice) : type,
						change->file.id);
	outcome.ctime_before = pick_time(dice);
	outcome.fingerprint.size = pick_size(dice);
	for (size_t i = 0; i < COUNT_OF(outcome.directories); i++)
		if (one_in(dice, 2))
			outcome.directories[i] =
				pick_sighting(liar, one_in(dice, 10) ? type : S_IFDIR,
					      change->file.place.directory.id);
	return outcome;
}

static void answer_change(struct liar *liar, struct wire *in, struct answer *answer)
{
	struct batch_head head = { 0 };

	wire_batch_head(in, &head);
	bool stopped = head.after && one_in(&liar->dice, 4);
	while (wire_has_more(in)) {
		struct change change = { 0 };

		wire_change_terms(in, &(struct change_terms){ 0 });
		wire_change(in, &change);
		if (stopped)
			continue;
		struct outcome outcome = pick_outcome(liar, &change);
		wire_outcome(WIRE_WRITER(&answer->body), &outcome);
		stopped = outcome.error;
	}
}

static void answer_match(struct liar *liar, struct wire *in, struct answer *answer)
{
	char bits[MOST_PIECES / NBBY];
	size_t count = 0;

	wire_match(in, &(struct match){ 0 });
	for (; wire_has_more(in); count++)
		wire_offered_piece(in, &(struct offered_piece){ 0 });
	memset(bits, (int)roll(&liar->dice, 256), sizeof(bits));
	wire_match_result(WIRE_WRITER(&answer->head),
			  &(struct match_result){ .stage.inode = 1,
						  .hopeless = one_in(&liar->dice, 4),
						  .copied = { bits, howmany(count, NBBY) } });
}

static void answer_lock(struct liar *liar, struct wire *in, struct answer *answer)
{
	struct lock_request request = { 0 };

	wire_lock_request(in, &request);
	struct lock_reply reply = {
		.era = 1 + one_in(&liar->dice, 8),
		.obstacle = WHOLE_FILE(one_in(&liar->dice, 4) ? STRENGTH_SHARED : STRENGTH_NONE),
		.sighting = pick_sighting(liar, pick_type(&liar->dice), request.file.id),
	};
	wire_lock_reply(WIRE_WRITER(&answer->head), &reply);
}

static void make_up(struct liar *liar, const struct question *question, struct answer *answer)
{
	struct wire in = wire_reader(question->arguments.data, question->arguments.length);
	struct wire *head = WIRE_WRITER(&answer->head), *body = WIRE_WRITER(&answer->body);
	struct dice *dice = &liar->dice;

	switch (question->kind) {
	case REQUEST_LOOK:
		answer_look(liar, &in, answer);
		break;
	case REQUEST_READ:
		answer_read(liar, &in, answer);
		break;
	case REQUEST_CHANGE:
		answer_change(liar, &in, answer);
		break;
	case REQUEST_MATCH:
		answer_match(liar, &in, answer);
		break;
	case REQUEST_LOCK:
		answer_lock(liar, &in, answer);
		break;
	case REQUEST_LOCK_ERA:
		wire_number(head, 1 + one_in(dice, 20), UINT64_MAX);
		break;
	case REQUEST_STAGE:
		wire_file_id(head, &(struct file_id){ .inode = 1 + one_in(dice, 10) });
		break;
	case REQUEST_SEEK:
		wire_offset(head, &(off_t){ pick_size(dice) });
		break;
	case REQUEST_SPACE:
		wire_space(head, &(struct statvfs){ .f_blocks = pick_size(dice) });
		break;
	case REQUEST_XATTRS:
		for (unsigned count = roll(dice, 3); count; count--)
			wire_xattr(body, &(struct xattr){ count % 2 ? "user.a" : ACCESS_ACL });
		break;
	case REQUEST_MOUNTS:
		wire_other_mount(body, &(struct other_mount){ MOUNT_ID, pick_time(dice) });
		break;
	default:
		break;
	}
	/* No lie may bring the engine to ask what the guest would refuse to read. */
	expect(!in.broken);
}

static void garble(struct dice *dice, struct buf *bytes)
{
	if (!bytes->length || !one_in(dice, 25))
		return;

	size_t at = roll(dice, 256) % bytes->length;
	if (one_in(dice, 4))
		buf_truncate(bytes, at);
	else
		bytes->data[at] = (char)roll(dice, 256);
}

static struct spot pick_spot(struct liar *liar)
{
	struct dice *dice = &liar->dice;
	struct spot spot = { { .inode = roll(dice, 16) }, pick_name(dice) };

	spot.stamp = one_in(dice, 8) ? 0 : ++liar->stamp;
	if (one_in(dice, 2))
		spot.file = pick_sighting(liar, pick_type(dice), (struct file_id){ 0 });
	if (one_in(dice, 2)) {
		spot.parent = pick_sighting(liar, S_IFDIR, spot.directory);
		spot.directory = spot.parent.status.id;
	}
	return spot;
}

static void make_up_news(struct liar *liar, struct buf *news)
{
	struct dice *dice = &liar->dice;

	LOCKED(&liar->lock);
	wire_bookmark(WIRE_WRITER(news), &(struct bookmark){ 1, liar->stamp });
	for (unsigned count = roll(dice, 10); count; count--) {
		struct event event = { .kind = roll(dice, EVENT_KINDS) };

		event.marks = roll(dice, ALL_MARKS + 1);
		event.at = pick_spot(liar);
		event.from = pick_spot(liar);
		wire_event(WIRE_WRITER(news), &event);
	}
	garble(dice, news);
}

static int give_news(struct liar *liar, const struct question *question)
{
	AUTO_BUF news = { 0 };

	if (!atomic_exchange(&liar->has_news, false))
		return 0;
	make_up_news(liar, &news);
	return question->news(question->context, news.data, news.length);
}

static int attempt(struct retry *retry, struct channel *channel, const struct question *question,
		   struct answer *answer)
{
	struct liar *liar = CONTAINER_OF(channel, struct liar, channel);

	answer_free(answer);
	if (question->news)
		return give_news(liar, question);

	LOCKED(&liar->lock);
	int error = one_in(&liar->dice, 2) ? pick_error(&liar->dice) : 0;
	answer->refused = error;
	if (error)
		return -error;

	make_up(liar, question, answer);
	garble(&liar->dice, &answer->head);
	garble(&liar->dice, &answer->body);
	return answer->body.length > question->limit ? -EMSGSIZE : 0;
}

void liar_init(struct liar *liar, struct dice dice)
{
	*liar = (struct liar){
		.channel = { .attempt = attempt,
			     .link = link_new(&(struct link_config){ .outage = 1 }),
			     .mount_id = MOUNT_ID,
			     .user = { .name = "user", .uid = USER, .home = "/home" } },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.dice = dice,
		.stamp = 1,
	};
	pace_init(&liar->channel.upload_pace);
	pace_init(&liar->channel.download_pace);
	gauge_init(&liar->channel.upload_gauge);
	gauge_init(&liar->channel.download_gauge);
}

void liar_free(struct liar *liar)
{
	link_free(liar->channel.link);
}
