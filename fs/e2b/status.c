/* A record is thirteen fields, each ended by a comma; "./NAME/"; and then either a newline, or "="
 * and a link's target, ended by a NUL. A name has no slash, so it needs no escaping. */
#include <e2bfs/e2b/status.h>

#include <ctype.h>
#include <limits.h>

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/script.h>

#define LONGEST_FIELD 80
#define GREATEST_DEPTH 4096

extern const char guest_stat_sh[];

void status_script_begin(struct buf *script, bool gnu_tools)
{
	script_begin(script, guest_stat_sh);
	script_call(script, "use_tools", gnu_tools ? "1" : "0", NULL);
}

static bool take_until(struct status_reader *reader, char end, char *text, size_t size)
{
	size_t length = 0;

	for (; reader->at < reader->end && *reader->at != end; reader->at++) {
		if (length + 1 == size || *reader->at == '\0')
			return false;
		text[length++] = *reader->at;
	}
	text[length] = '\0';
	if (reader->at == reader->end)
		return false;
	reader->at++;
	return true;
}

static bool take_number(struct status_reader *reader, uint64_t most, uint64_t *out)
{
	char text[LONGEST_FIELD];

	return take_until(reader, ',', text, sizeof(text)) && parse_u64(text, out) && *out <= most;
}

/* From find, a letter and octal permissions. From stat, "x" and the whole mode in hexadecimal. */
static bool take_mode(struct status_reader *reader, mode_t *mode)
{
	static const char letters[] = "fdlpscb";
	static const mode_t types[] = { S_IFREG,  S_IFDIR, S_IFLNK, S_IFIFO,
					S_IFSOCK, S_IFCHR, S_IFBLK };
	char text[LONGEST_FIELD], *end;

	if (!take_until(reader, ',', text, sizeof(text)) || !text[0])
		return false;

	unsigned long bits = strtoul(text + 1, &end, text[0] == 'x' ? 16 : 8);
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		if (text[0] == 'x' ? (bits & S_IFMT) == types[i] : text[0] == letters[i]) {
			*mode = types[i] | (bits & ALLPERMS);
			return *end == '\0';
		}
	}
	return false;
}

/* Seconds come first, and the nanoseconds after the only full stop, if there is one. */
static bool take_time(struct status_reader *reader, struct timespec *time)
{
	char text[LONGEST_FIELD], *end;

	if (!take_until(reader, ',', text, sizeof(text)))
		return false;
	*time = (struct timespec){ .tv_sec = strtoll(text, &end, 10) };

	const char *digit = strchr(end, '.');
	for (long scale = 100000000; digit && scale && isdigit((unsigned char)*++digit);
	     scale /= 10)
		time->tv_nsec += (*digit - '0') * scale;
	return end != text;
}

static bool take_status(struct status_reader *reader, struct file_status *status)
{
	uint64_t links, uid, gid, size, blocks;

	if (!take_mode(reader, &status->mode) ||
	    !take_number(reader, UINT64_MAX, &status->device) ||
	    !take_number(reader, UINT64_MAX, &status->inode) ||
	    !take_number(reader, UINT32_MAX, &links) || !take_number(reader, UINT32_MAX, &uid) ||
	    !take_number(reader, UINT32_MAX, &gid) || !take_number(reader, INT64_MAX, &size) ||
	    !take_number(reader, INT64_MAX, &blocks))
		return false;

	status->links = (uint32_t)links;
	status->uid = (uid_t)uid;
	status->gid = (gid_t)gid;
	status->size = (off_t)size;
	status->blocks = (blkcnt_t)blocks;
	return take_time(reader, &status->atime) && take_time(reader, &status->mtime) &&
	       take_time(reader, &status->ctime);
}

static bool take_name(struct status_reader *reader, struct status_record *record)
{
	char dot[2];

	if (!take_until(reader, '/', dot, sizeof(dot)) || !streq(dot, ".") ||
	    !take_until(reader, '/', record->name, sizeof(record->name)))
		return false;
	return record->depth == 0 ||
	       (record->name[0] && !streq(record->name, ".") && !streq(record->name, ".."));
}

static bool take_target(struct status_reader *reader, struct status_record *record)
{
	record->target = NULL;
	if (reader->at == reader->end)
		return false;
	if (*reader->at++ != '=')
		return reader->at[-1] == '\n';

	const char *end = memchr(reader->at, '\0', reader->end - reader->at);
	if (!end || end - reader->at >= PATH_MAX)
		return false;
	if (S_ISLNK(record->status.mode) && end != reader->at)
		record->target = reader->at;
	reader->at = end + 1;
	return true;
}

int status_read(struct call *call, struct status_reader *reader, struct status_record *record)
{
	char access[LONGEST_FIELD];
	uint64_t depth;

	if (reader->at == reader->end)
		return 0;
	if (take_number(reader, GREATEST_DEPTH, &depth) && take_status(reader, &record->status) &&
	    take_until(reader, ',', access, sizeof(access))) {
		record->depth = (unsigned)depth;
		record->closed = streq(access, "closed");
		if (take_name(reader, record) && take_target(reader, record))
			return 1;
	}
	return fail(call, -EPROTO,
		    "the sandbox lists a name or an attribute that no file can have");
}
