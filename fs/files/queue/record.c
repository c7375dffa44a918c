#include "record.h"

#include "../cache/address.h"
#include "../cache/freshness.h"
#include "../cache/observe.h"

static const unsigned successors[] = {
	[RECORD_NEW] = STATE(RECORD_WAITING),
	[RECORD_WAITING] = STATE(RECORD_SENT) | STATE(RECORD_ENDED),
	[RECORD_SENT] = STATE(RECORD_WAITING) | STATE(RECORD_ENDED),
	[RECORD_ENDED] = STATE(RECORD_NEW),
};

static const char *const verbs[CHANGE_KINDS] = {
	[CHANGE_MAKE] = "make",
	[CHANGE_LINK] = "link",
	[CHANGE_REMOVE] = "remove",
	[CHANGE_RENAME] = "rename",
	[CHANGE_PUBLISH] = "write",
	[CHANGE_WRITE] = "write",
	[CHANGE_APPEND] = "write",
	[CHANGE_RESIZE] = "truncate",
	[CHANGE_ALLOCATE] = "allocate space for",
	[CHANGE_COPY] = "copy into",
	[CHANGE_ATTRIBUTES] = "set the attributes of",
	[CHANGE_SET_XATTR] = "set an extended attribute of",
	[CHANGE_REMOVE_XATTR] = "remove an extended attribute of",
	[CHANGE_SYNC] = "sync",
	[CHANGE_PIN] = "open",
	[CHANGE_UNPIN] = "close",
	[CHANGE_DROP_STAGE] = "tidy up",
	[CHANGE_SWEEP] = "tidy up",
	[CHANGE_UNLOCK] = "unlock",
};

void record_transition(struct record *record, enum record_state state)
{
	assert(successors[record->state] & STATE(state));
	record->state = state;
}

static bool change_destroys(const struct change *change)
{
	switch (change->kind) {
	case CHANGE_REMOVE:
	case CHANGE_REMOVE_XATTR:
	case CHANGE_RENAME:
		return true;
	case CHANGE_PUBLISH:
		return change->publish.how == INSTALL_KEEP;
	case CHANGE_WRITE:
	case CHANGE_RESIZE:
	case CHANGE_ALLOCATE:
	case CHANGE_COPY:
		return !change->file.stage;
	default:
		return false;
	}
}

struct record *record_new(struct change *change, const struct node *about)
{
	struct record *record = NEW(struct record);

	record->kind = change->kind;
	record->destroys = change_destroys(change);
	record->path = about ? node_path(about) : xstrdup("the sandbox");
	wire_change(WIRE_WRITER(&record->encoded), change);
	return record;
}

struct record *record_of(struct change *change, struct node *subject)
{
	AUTO_ADDRESS address = address_of(subject);

	change->file = address.ref;
	struct record *record = record_new(change, subject);
	change->file = (struct file_ref){ 0 };
	record->subject = node_ref(subject);
	return record;
}

void record_free(struct record *record)
{
	node_unref(record->subject);
	node_unref(record->twin);
	for (size_t i = 0; i < MOST_NAMES; i++)
		node_unref(record->names[i]);
	for (size_t i = 0; i < COUNT_OF(record->directories); i++)
		node_unref(record->directories[i]);
	payload_free(&record->payload);
	buf_free(&record->encoded);
	free(record->path);
	free(record);
}

static void begin_change(struct node *node, uint64_t number)
{
	if (!node)
		return;
	node->changing++;
	node->changed = number;
}

static bool may_shorten(const struct record *record)
{
	return record->subject && (record->kind == CHANGE_PUBLISH || record->kind == CHANGE_RESIZE);
}

void record_begin(struct record *record)
{
	struct node *subject = record->subject;

	begin_change(subject, record->number);
	begin_change(record->twin, record->number);
	for (size_t i = 0; i < COUNT_OF(record->directories); i++)
		begin_change(record->directories[i], record->number);
	for (size_t i = 0; i < MOST_NAMES && record->names[i]; i++) {
		record->names[i]->placing++;
		record->names[i]->placed = record->number;
	}
	if (record->kind == CHANGE_PUBLISH)
		subject->publishing++;
	if (may_shorten(record))
		subject->shortening++;
	if (subject && node_has_other_names(subject) && record->kind != CHANGE_PIN)
		record->affects_links = true;
}

static void end_subject(const struct record *record, struct node *node,
			const struct outcome *outcome, double asked)
{
	node->changing--;
	if (outcome)
		observe_subject(node, record->kind, outcome, asked);
	else
		distrust(node);
	/* Any address with the pin has had the sandbox choose its file. */
	if (node->pin && node->pin->sent && node->pin->first_change <= record->number)
		node->pin->unbound = false;
}

static void end_directory(const struct record *record, size_t index, const struct outcome *outcome,
			  double asked)
{
	struct node *directory = record->directories[index];

	directory->changing--;
	if (!outcome)
		distrust(directory);
	else if (outcome->directories[index].stamp || !directory->changing)
		observe_own_directory(directory, &outcome->directories[index], asked);
}

void record_end(struct record *record, const struct outcome *outcome, double asked)
{
	for (size_t i = 0; i < MOST_NAMES && record->names[i]; i++) {
		record->names[i]->placing--;
		if (outcome)
			observe_placement(record->names[i], outcome->stamp, asked);
		else
			distrust(record->names[i]);
	}
	if (record->kind == CHANGE_PUBLISH)
		record->subject->publishing--;
	if (may_shorten(record))
		record->subject->shortening--;
	if (record->subject)
		end_subject(record, record->subject, outcome, asked);
	if (record->twin)
		end_subject(record, record->twin, outcome, asked);
	for (size_t i = 0; i < COUNT_OF(record->directories); i++)
		if (record->directories[i])
			end_directory(record, i, outcome, asked);
}

unsigned record_reports(const struct record *record)
{
	unsigned reports = record->subject ? REPORT_SUBJECT : 0;

	if (record->subject && record->subject->version.readers)
		reports |= REPORT_FINGERPRINT;
	for (size_t i = 0; i < COUNT_OF(record->directories); i++)
		if (record->directories[i] && record->directories[i]->changed == record->number)
			reports |= REPORT_DIRECTORIES;
	return reports;
}

int record_error(const struct record *record, int error)
{
	/* It is too late for the kernel to walk the path again, and find the directory gone. */
	return error == ESTALE && record->kind == CHANGE_PUBLISH && record->names[0] ? ENOENT
										     : error;
}

char *record_sentence(const struct record *record, const char *cause)
{
	return xasprintf("cannot %s %s: %s", verbs[record->kind], record->path, cause);
}
