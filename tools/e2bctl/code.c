/* e2bctl code: a cell for the sandbox's code interpreter. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/jobs/job.h>

#include "dialogue.h"
#include "job.h"

#define READ_SIZE 65536

struct cell {
	const char *file, *language, *context, *name;
	struct buf source;
};

static const char *language_of(const char *file)
{
	static const char *const languages[][2] = {
		{ ".java", "java" }, { ".js", "javascript" }, { ".r", "r" },
		{ ".sh", "bash" },   { ".ts", "typescript" },
	};
	const char *extension = file ? strrchr(file, '.') : NULL;

	for (size_t i = 0; extension && i < COUNT_OF(languages); i++)
		if (strcasecmp(extension, languages[i][0]) == 0)
			return languages[i][1];
	return "";
}

static int read_source(struct call *call, struct cell *cell)
{
	const char *name = cell->file ?: "the input";
	AUTO_CLOSE int fd = cell->file ? open(cell->file, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
	struct buf *source = &cell->source;

	while (source->length <= JOB_INPUT_LIMIT) {
		ssize_t length = fd < 0 ? -1 : read(fd, buf_reserve(source, READ_SIZE), READ_SIZE);
		if (length < 0)
			return fail(call, -errno, "cannot read %s: %m", name);
		buf_truncate(source, source->length + length);
		if (length == 0)
			return 0;
	}
	return fail(call, -EFBIG,
		    "%s passes the limit of %lu MiB for a cell: put the data in a file", name,
		    JOB_INPUT_LIMIT >> 20);
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static void print_result(const char *directory, const char *name)
{
	struct call call = { 0 };
	AUTO_CLOSE int fd = open_in_mount(&call, directory, name, O_RDONLY);

	int r = fd < 0 ? fd : copy_stream(fd, STDOUT_FILENO) ?: write_all(STDOUT_FILENO, "\n", 1);
	if (r < 0)
		log_warning("cannot print %s/%s: %s", directory, name, strerror(-r));
}

/* A list or a dictionary comes as JSON too, and its text says all. That of an object does not. */
static bool repeats_text(const char *directory, const char *name)
{
	const char *extension = strchrnul(name, '.');
	struct call call = { 0 };
	char first;

	if (!streq(extension, ".json"))
		return false;

	AUTO_FREE char *text = xasprintf("%.*s.txt", (int)(extension - name), name);
	AUTO_CLOSE int fd = open_in_mount(&call, directory, text, O_RDONLY);
	return fd >= 0 && read(fd, &first, 1) == 1 && (first == '[' || first == '{');
}

/* Prints those that are text, as a console would, and names the others. True if there are any. */
static bool show_results(const struct local_job *job)
{
	AUTO_FREE char *directory = xasprintf("%s/results", job->path);
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(directory, &entries, is_visible, versionsort);
	bool others = false;

	for (int i = 0; i < count; i++) {
		AUTO_FREE struct dirent *entry = entries[i];
		bool text = streq(strchrnul(entry->d_name, '.'), ".txt");
		bool repeats = repeats_text(directory, entry->d_name);
		if (text)
			print_result(directory, entry->d_name);
		else if (!repeats)
			fprintf(stderr, "e2bctl: result in %s/%s\n", directory, entry->d_name);
		others |= !text && !repeats;
	}
	return others;
}

static int run_cell(struct call *call, const char *mountpoint, const struct cell *cell)
{
	AUTO_LOCAL_JOB job = { .broken_pipe = "INT" };
	const char *language = cell->language ?: language_of(cell->file);

	int r = local_job_make(call, mountpoint, "code", cell->name, &job);
	if (r == 0)
		r = local_job_write(call, &job, "language", language, strlen(language));
	if (r == 0)
		r = local_job_write(call, &job, "context", cell->context, strlen(cell->context));
	if (r < 0)
		return r;

	if (cell->name) {
		r = local_job_write(call, &job, "source", buf_text(&cell->source),
				    cell->source.length);
		if (r == 0)
			puts(job.path);
		return r;
	}
	r = local_job_attend(call, &job, "source", &cell->source);
	if (!show_results(&job))
		local_job_remove(&job);
	return r;
}

int command_code(struct call *call, const char *mountpoint, int argc, char **argv)
{
	static const struct option options[] = {
		{ "context", required_argument, NULL, 'c' },
		{ "detach", required_argument, NULL, 'd' },
		{ "language", required_argument, NULL, 'l' },
		{ 0 },
	};
	struct cell cell = { .context = "" };

	for (int option; (option = next_option(argc, argv, "c:d:l:", options)) != -1;) {
		if (option == 'c')
			cell.context = optarg;
		else if (option == 'd')
			cell.name = optarg;
		else if (option == 'l')
			cell.language = optarg;
		else
			return EXIT_USAGE;
	}
	if (argc - optind > 1)
		return usage_error();
	if (optind < argc && !streq(argv[optind], "-"))
		cell.file = argv[optind];

	int r = read_source(call, &cell);
	if (r == 0)
		r = run_cell(call, mountpoint, &cell);
	buf_free(&cell.source);
	return job_exit_code(call, r);
}
