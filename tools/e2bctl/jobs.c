/* e2bctl jobs, logs and signal. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "dialogue.h"
#include "grid.h"
#include "job.h"

#define CELLS "code/"
#define LONGEST_SUMMARY 72UL

const char logs_options[] = "  -f, --follow  go on until the job ends\n";

/* A command's name, or CELLS and a cell's. */
static int find_job(struct call *call, const char *mountpoint, const char *name,
		    struct local_job *job)
{
	if (starts_with(name, CELLS))
		return local_job_find(call, mountpoint, "code", name + strlen(CELLS), job);
	return local_job_find(call, mountpoint, "commands", name, job);
}

/* The file's first line, or the start of that. The caller owns it. */
static char *summary_of(const struct local_job *job, const char *file)
{
	AUTO_BUF text = { 0 };

	local_job_read(&(struct call){ 0 }, job, file, &text);

	const char *start = buf_text(&text) + strspn(buf_text(&text), " \t\r\n");
	size_t length = MIN(strcspn(start, "\r\n"), LONGEST_SUMMARY);
	while (length && (start[length] & 0xc0) == 0x80)
		length--;

	bool has_more = start[length + strspn(start + length, " \t\r\n")];
	return xasprintf("%.*s%s", (int)length, start, has_more ? " ..." : "");
}

/* The text of one that has ended would have to be fetched, and there may be thousands. */
static void add_row(struct grid *grid, const struct local_job *job, bool is_cell)
{
	AUTO_FREE char *status = summary_of(job, "status");
	const char *trigger = is_cell ? "source" : "cmd";
	bool running = streq(status, "running");

	if (!*status)
		return;

	AUTO_FREE char *code = summary_of(job, "exit_code");
	AUTO_FREE char *detail = summary_of(job, running ? trigger : "error");
	grid_add(grid, "%s%s", is_cell ? CELLS : "", basename(job->path));
	grid_add(grid, "%s", status);
	grid_add(grid, "%s", code);
	grid_add(grid, "%s", running && !*detail ? "(a shell)" : detail);
	grid_end_row(grid);
}

static int is_name(const struct dirent *entry)
{
	return !streq(entry->d_name, ".") && !streq(entry->d_name, "..");
}

static int add_rows(struct call *call, struct grid *grid, const char *sandbox, const char *kind)
{
	AUTO_FREE char *directory = xasprintf("%s/%s", sandbox, kind);
	AUTO_FREE struct dirent **entries = NULL;

	int count = scandir(directory, &entries, is_name, versionsort);
	if (count < 0)
		return explain_jobs_failure(call, -errno, sandbox, kind);
	for (int i = 0; i < count; i++) {
		AUTO_LOCAL_JOB job = { .path = xasprintf("%s/%s", directory, entries[i]->d_name) };
		add_row(grid, &job, streq(kind, "code"));
		free(entries[i]);
	}
	return 0;
}

int command_jobs(struct call *call, const char *mountpoint, int argc, char **argv)
{
	AUTO_FREE char *sandbox = sandbox_around(mountpoint);
	AUTO_GRID grid = { 0 };
	AUTO_BUF text = { 0 };

	if (next_option(argc, argv, "", (const struct option[]){ { 0 } }) != -1)
		return EXIT_USAGE;
	if (optind < argc)
		return usage_error();

	grid_add_headings(&grid, "NAME STATUS CODE DETAIL");
	int r = add_rows(call, &grid, sandbox, "commands");
	if (r == 0)
		r = add_rows(call, &grid, sandbox, "code");
	if (r < 0)
		return r;
	grid_render(&grid, &text);
	return print_output(call, buf_text(&text));
}

struct log_copy {
	const struct local_job *job;
	const char *file;
	int to, result;
	struct call call;
};

static void copy_log(void *context)
{
	struct log_copy *copy = context;
	AUTO_CLOSE int fd = open_in_mount(&copy->call, copy->job->path, copy->file, O_RDONLY);

	copy->result = fd < 0 ? fd : local_job_copy_log(copy->job, fd, copy->to);
}

int command_logs(struct call *call, const char *mountpoint, int argc, char **argv)
{
	static const struct option options[] = { { "follow", no_argument, NULL, 'f' }, { 0 } };
	AUTO_LOCAL_JOB job = { 0 };
	AUTO_BUF error = { 0 };
	bool follow = false;

	for (int option; (option = next_option(argc, argv, "f", options)) != -1;) {
		if (option != 'f')
			return EXIT_USAGE;
		follow = true;
	}
	if (argc - optind != 1)
		return usage_error();

	int r = find_job(call, mountpoint, argv[optind], &job);
	if (r < 0)
		return r;

	struct log_copy copies[] = {
		{ &job, follow ? "stdout.follow" : "stdout", STDOUT_FILENO },
		{ &job, follow ? "stderr.follow" : "stderr", STDERR_FILENO },
	};
	struct workers *workers = workers_new();
	/* On this thread, a reader that has gone ends the program, as it would cat. */
	if (follow)
		workers_run(workers, copy_log, &copies[1]);
	copy_log(&copies[0]);
	if (!follow)
		copy_log(&copies[1]);
	workers_free(workers);

	for (size_t i = 0; i < COUNT_OF(copies); i++)
		if (copies[i].result < 0)
			return fail(call, copies[i].result, "cannot show %s/%s: %s", job.path,
				    copies[i].file, cause_of(copies[i].result));
	r = local_job_read(call, &job, "error", &error);
	fputs(buf_text(&error), stderr);
	if (r == 0 && copies[0].result > 0)
		return EXIT_FAILURE;
	return r;
}

int command_signal(struct call *call, const char *mountpoint, int argc, char **argv)
{
	AUTO_LOCAL_JOB job = { 0 };

	if (argc < 2 || argc > 3)
		return usage_error();

	const char *word = argc == 3 ? argv[2] + (argv[2][0] == '-') : "TERM";
	int r = find_job(call, mountpoint, argv[1], &job);
	if (r == 0 && (!*word || strpbrk(word, " \t\r\n")))
		r = -EINVAL;
	else if (r == 0)
		r = local_job_write(call, &job, "signal", word, strlen(word));
	else
		return r;

	if (r == -ESRCH)
		return fail(call, r, "%s is not running: `e2bctl jobs` lists what is", argv[1]);
	if (r == -EINVAL)
		return fail(call, r, "%s takes no signal \"%s\": try TERM or KILL", argv[1], word);
	return r;
}
