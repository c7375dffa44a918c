/* e2bfs-guest: makes e2bfs's system calls in the sandbox. Only e2bfs runs it. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sysexits.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>
#include <e2bfs/wire/mail.h>

#include "attach.h"
#include "commands/processes.h"
#include "commands/supervisor.h"
#include "server.h"

#define PROGRAM "e2bfs-guest"
#define SELF "/proc/self/exe"
/* Other builds, and uploads that were cut, go after this many seconds without use. */
#define UNUSED_LIFE (7L * 24 * 3600)

static bool is_intact(const char *expected_hash)
{
	AUTO_CLOSE int fd = open(SELF, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return false;

	void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return false;

	AUTO_FREE char *hash = xasprintf("%016" PRIx64, wire_hash(bytes, status.st_size, 0));
	munmap(bytes, status.st_size);
	futimens(fd, NULL);
	return streq(hash, expected_hash);
}

static void remove_unused_builds(void)
{
	AUTO_FREE char *self = realpath(SELF, NULL);
	DIR *directory = self ? opendir(dirname(self)) : NULL;
	struct stat status;

	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (starts_with(entry->d_name, PROGRAM "-") &&
		    fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    status.st_mtime < time(NULL) - UNUSED_LIFE)
			unlinkat(dirfd(directory), entry->d_name, 0);
	closedir(directory);
}

static int run_attach(const char *mount_id, const char *hash, struct attachment attachment)
{
	struct call call = { 0 };

	if (!is_intact(hash))
		return EX_DATAERR;
	write_all(STDOUT_FILENO, WORD_INTACT, sizeof(WORD_INTACT));
	remove_unused_builds();

	int r = attach(&call, mount_id, attachment, server_run);
	if (call.why[0])
		fprintf(stderr, "%s\n", call.why);
	if (r == -EAGAIN)
		return EX_TEMPFAIL;
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	struct attachment attachment;

	prctl(PR_SET_NAME, argc == 1 ? argv[0] : PROGRAM);
	if (argc == 1 && streq(argv[0], ROLE_SUPERVISE))
		return supervise();
	if (argc == 1 && streq(argv[0], ROLE_DISCARD))
		return discard_input();
	if (argc == 6 && streq(argv[1], "attach") && parse_u64(argv[4], &attachment.stream) &&
	    parse_u64(argv[5], &attachment.oldest_awaited))
		return run_attach(argv[2], argv[3], attachment);

	fputs(PROGRAM " serves a mount of this sandbox, and is started by e2bfs alone.\n", stderr);
	return EX_USAGE;
}
