/* Builds that were recorded from E2B's SDK: ours must have the same steps, hashes and archives,
 * unless the SDK's are not what Docker would build. */
#include "unit.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include <e2bfs/base/localfs.h>

#include "../../fs/jobs/templates/plan.h"

/* Each has the image and then a line for each step but the first two, or else our refusal. */
static const char *const differences[][2] = {
	/* The command would run without its secret. */
	{ "run-json-form-and-flags", ":5: E2B has no secret mounts" },
	/* The server would expand the dollars that are quoted. */
	{ "env-forms", "debian:12\n"
		       "ENV|OLD|some value  with spaces\n"
		       "ENV|A|1|B|two words|C|single ${0:+$}X|D|back slash|E||F|q\"uote|G|a=b\n"
		       "ENV|PATH|/opt/bin:$PATH|H|${HOME}/x|I|${UNSET:-fall back}\n"
		       "ENV|J|${0:+$}LITERAL|K|a\\nb\n"
		       "ENV|X|3|Y|2\n"
		       "USER|user\nWORKDIR|/home/user\n" },
	/* The server would expand neither the image nor the WORKDIR, and BASE_TAG would be empty.
	 */
	{ "arg-forms", "python:3.12\n"
		       "ENV|BASE_TAG|3.12\n"
		       "ENV|DIR|/srv|NOTE|two words\n"
		       "WORKDIR|/srv\n"
		       "COPY|a.txt|/srv/a.txt|| a.txt\n"
		       "RUN|echo $NOTE\n"
		       "USER|user\n" },
	/* Docker has no "**" and no "[!", and copies what is in a directory that a wildcard names.
	 */
	{ "globs", "debian:12\n"
		   "COPY|*.json|/a/|| .eslintrc.json package.json\n"
		   "COPY|src/*.py|/b/|| src/a.py\n"
		   "COPY|.|/c/|| b.py c.py\n"
		   "COPY|file?.txt|/d/|| file1.txt file2.txt\n"
		   "COPY|file[!2].txt|/e/|| file2.txt\n"
		   "COPY|.|/f/||  .hid .hid/c.py a.py n.json pkg pkg/b.py\n"
		   "COPY|*.{md,txt}|/g/|| README.md file1.txt file10.txt file2.txt\n"
		   "USER|user\nWORKDIR|/home/user\n" },
	/* The second file would stay in root's group. */
	{ "copy-heredocs",
	  "debian:12\n"
	  "RUN|E2B_HEREDOC_DEST=/etc/app.conf\n"
	  "if [ -d \"$E2B_HEREDOC_DEST\" ]; then E2B_HEREDOC_DEST=\"$E2B_HEREDOC_DEST\"/EOF; fi\n"
	  "mkdir -p \"$(dirname \"$E2B_HEREDOC_DEST\")\" && cat <<E2B_HEREDOC_EOF "
	  ">\"$E2B_HEREDOC_DEST\"\n"
	  "home=$HOME ${A:-b} \\$kept \\$(date) \\`id\\` ab\n"
	  "E2B_HEREDOC_EOF|root\n"
	  "RUN|E2B_HEREDOC_DEST=/usr/local/bin/run.sh\n"
	  "mkdir -p \"$(dirname \"$E2B_HEREDOC_DEST\")\" && "
	  "cat <<'E2B_HEREDOC_run_sh' >\"$E2B_HEREDOC_DEST\"\necho $1\nE2B_HEREDOC_run_sh\n"
	  "owner=app\n" ADD_OWNERS_GROUP "chown \"$owner\" \"$E2B_HEREDOC_DEST\"\n"
	  "chmod 755 \"$E2B_HEREDOC_DEST\"|root\n"
	  "USER|user\nWORKDIR|/home/user\n" },
	/* The SDK refuses these, and Docker does not. */
	{ "ignored-dir-with-reincluded-child-as-source",
	  "debian:12\nCOPY|docs|/docs|| docs/keep.txt\nUSER|user\nWORKDIR|/home/user\n" },
	{ "error-absolute-source",
	  "debian:12\nCOPY|a.txt|/x|| a.txt\nUSER|user\nWORKDIR|/home/user\n" },
	{ "error-symbolic-chmod",
	  "debian:12\nCOPY|a.sh|/||u+x a.sh\nUSER|user\nWORKDIR|/home/user\n" },
};

struct scene {
	json_object *vector;
	char root[32], *context, *dockerfile;
	struct template_settings settings;
	struct template_request request;
};

static const char *text_of(json_object *object, const char *key)
{
	return json_get_string(object, key, "");
}

static void write_file(const char *path, const char *content, mode_t mode)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);

	assert_int_equal(write_all(fd, content, strlen(content)), 0);
}

static void make_entry(const char *context, json_object *entry)
{
	AUTO_FREE char *path = xasprintf("%s/%s", context, text_of(entry, "path"));
	mode_t mode = strtol(text_of(entry, "mode"), NULL, 8);

	if (streq(text_of(entry, "type"), "file"))
		write_file(path, text_of(entry, "content"), mode);
	else if (streq(text_of(entry, "type"), "dir"))
		assert_int_equal(mkdir(path, mode), 0);
	else
		assert_int_equal(symlink(text_of(entry, "target"), path), 0);
}

static int set_up(void **state)
{
	struct scene *scene = NEW(struct scene);

	*scene = (struct scene){ *state, "/tmp/e2bfs-vector-XXXXXX" };
	assert_non_null(mkdtemp(scene->root));
	scene->context = xasprintf("%s/context", scene->root);
	scene->dockerfile = xasprintf("%s/Dockerfile", scene->root);
	assert_int_equal(mkdir(scene->context, 0755), 0);
	write_file(scene->dockerfile, text_of(scene->vector, "dockerfile"), 0644);

	json_object *files = json_get(scene->vector, "files", json_type_array);
	for (size_t i = 0; i < json_object_array_length(files); i++)
		make_entry(scene->context, json_object_array_get_idx(files, i));

	AUTO_FREE char *ignore = xasprintf("%s/.dockerignore", scene->context);
	if (*text_of(scene->vector, "dockerignore"))
		write_file(ignore, text_of(scene->vector, "dockerignore"), 0644);
	*state = scene;
	return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
	return remove(path);
}

static int tear_down(void **state)
{
	AUTO_FREE struct scene *scene = *state;

	free(scene->context);
	free(scene->dockerfile);
	return nftw(scene->root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void assert_json_equal(json_object *found, json_object *wanted)
{
	if (!json_object_equal(found, wanted))
		fail_msg("found  %s\nwanted %s\n", json_text(found), json_text(wanted));
}

static void describe_member(json_object *members, struct archive_entry *entry)
{
	json_object *member = json_append_object(members);
	mode_t mode = archive_entry_mode(entry);
	AUTO_FREE char *octal = xasprintf("%04o", mode & 07777);

	json_set_string(member, "name", archive_entry_pathname(entry));
	json_set_string(member, "type", S_ISDIR(mode) ? "dir" : S_ISLNK(mode) ? "symlink" : "file");
	json_set_string(member, "mode", octal);
	json_set_int(member, "size", archive_entry_size(entry));
	json_set_string(member, "linkname", archive_entry_symlink(entry) ?: "");
}

static json_object *members_of(struct parcel *parcel)
{
	struct call call = { 0 };
	AUTO_PACKER *packer = packer_new(&call, parcel);
	AUTO_BUF bytes = { 0 };

	for (ssize_t length = 1; length > 0; buf_truncate(&bytes, bytes.length + length)) {
		length = packer_read(packer, buf_reserve(&bytes, 100), 100);
		assert_true(length >= 0);
	}
	assert_int_equal(bytes.length, parcel->length);

	json_object *members = json_object_new_array();
	struct archive *reader = archive_read_new();
	struct archive_entry *entry;
	int r;

	archive_read_support_filter_gzip(reader);
	archive_read_support_format_tar(reader);
	assert_int_equal(archive_read_open_memory(reader, bytes.data, bytes.length), ARCHIVE_OK);
	while ((r = archive_read_next_header(reader, &entry)) == ARCHIVE_OK)
		describe_member(members, entry);
	assert_int_equal(r, ARCHIVE_EOF);
	archive_read_free(reader);
	return members;
}

static int make_plan(struct call *call, struct scene *scene, struct plan *plan)
{
	_Atomic uint64_t progress = 0;

	scene->settings.dockerfile = scene->dockerfile;
	scene->request = (struct template_request){ "app", &scene->settings, scene->context };
	int r = plan_make(call, &scene->request, plan);
	for (size_t i = 0; r == 0 && i < plan->steps.parcel_count; i++)
		r = parcel_measure(call, &plan->steps.parcels[i], &progress);
	return r;
}

static void test_same_build(void **state)
{
	struct scene *scene = *state;
	json_object *uploads = json_get(scene->vector, "uploads", json_type_array);
	struct call call = { 0 };
	AUTO_PLAN plan = { 0 };

	if (make_plan(&call, scene, &plan) < 0)
		fail_msg("%s\n", call.why);

	AUTO_JSON *body = plan_describe(&plan);
	assert_json_equal(body, json_get(scene->vector, "start_build", json_type_object));
	assert_int_equal(plan.steps.parcel_count, json_object_array_length(uploads));
	for (size_t i = 0; i < plan.steps.parcel_count; i++) {
		json_object *upload = json_object_array_get_idx(uploads, i);
		AUTO_JSON *members = members_of(&plan.steps.parcels[i]);
		assert_json_equal(members, json_get(upload, "entries", json_type_array));
	}
}

static void test_refused(void **state)
{
	struct scene *scene = *state;
	int64_t line = json_get_int(json_get(scene->vector, "error", json_type_object), "line", 0);
	struct call call = { 0 };
	AUTO_PLAN plan = { 0 };

	assert_true(make_plan(&call, scene, &plan) < 0);
	assert_non_null(strstr(call.why, scene->dockerfile));

	long named = strtol(call.why + strlen(scene->dockerfile) + 1, NULL, 10);
	assert_true(line ? named == line : named > 0);
}

/* Here the SDK fails on a dangling link, or packs what lies behind one. We keep each as a link. */
static void test_links_stay_links(void **state)
{
	struct scene *scene = *state;
	json_object *files = json_get(scene->vector, "files", json_type_array);
	struct call call = { 0 };
	AUTO_PLAN plan = { 0 };
	size_t below = 0;

	assert_int_equal(make_plan(&call, scene, &plan), 0);
	AUTO_JSON *members = members_of(&plan.steps.parcels[0]);

	for (size_t i = 0; i < json_object_array_length(files); i++) {
		json_object *file = json_object_array_get_idx(files, i);
		if (!starts_with(text_of(file, "path"), plan.recipe.copies[0].source))
			continue;

		json_object *member = json_object_array_get_idx(members, below++);
		assert_true(starts_with(text_of(member, "name"), text_of(file, "path")));
		assert_string_equal(text_of(member, "linkname"), text_of(file, "target"));
	}
	assert_int_equal(json_object_array_length(members), below);
}

static const char *difference_in(json_object *vector)
{
	for (size_t i = 0; i < COUNT_OF(differences); i++)
		if (streq(differences[i][0], text_of(vector, "name")))
			return differences[i][1];
	return NULL;
}

static void test_as_in_docker(void **state)
{
	struct scene *scene = *state;
	const char *wanted = difference_in(scene->vector);
	struct call call = { 0 };
	AUTO_PLAN plan = { 0 };
	AUTO_BUF found = { 0 };

	if (make_plan(&call, scene, &plan) < 0) {
		assert_true(starts_with(call.why + strlen(scene->dockerfile), wanted));
		return;
	}

	const struct parcel *parcel = plan.steps.parcels;
	buf_printf(&found, "%s\n", plan.recipe.image);
	for (size_t i = 2; i < json_object_array_length(plan.steps.all); i++) {
		json_object *step = json_object_array_get_idx(plan.steps.all, i);

		buf_puts(&found, text_of(step, "type"));
		for (size_t j = 0; step_argument(step, j); j++)
			buf_printf(&found, "|%s", step_argument(step, j));
		if (streq(text_of(step, "type"), "COPY")) {
			for (size_t j = 0; j < parcel->list.count; j++)
				buf_printf(&found, " %s", parcel->list.files[j].name);
			parcel++;
		}
		buf_putc(&found, '\n');
	}
	assert_string_equal(found.data, wanted);
}

static CMUnitTestFunction test_for(json_object *vector)
{
	const char *name = text_of(vector, "name");

	if (difference_in(vector))
		return test_as_in_docker;
	if (streq(name, "symlinks") || streq(name, "long-names"))
		return test_links_stay_links;
	return json_get(vector, "error", json_type_object) ? test_refused : test_same_build;
}

int main(void)
{
	AUTO_FREE char *path = xasprintf("%s/template-vectors.json", getenv("E2BFS_TEST_DATA"));
	AUTO_JSON *document = must_have(json_object_from_file(path));
	json_object *vectors = json_get(document, "cases", json_type_array);
	size_t count = json_object_array_length(vectors);
	AUTO_FREE struct CMUnitTest *tests = xcalloc(count, sizeof(*tests));

	umask(0);
	for (size_t i = 0; i < count; i++) {
		json_object *vector = json_object_array_get_idx(vectors, i);
		tests[i] = (struct CMUnitTest){ text_of(vector, "name"), test_for(vector), set_up,
						tear_down, vector };
	}
	return _cmocka_run_group_tests("vectors", tests, count, NULL, NULL);
}
