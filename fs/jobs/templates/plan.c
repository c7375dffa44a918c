#include "plan.h"

#include <fcntl.h>

#include "dockerfile.h"
#include "pattern.h"
#include "user_text.h"

#define CONFIG "e2b.toml"
#define IGNORE_FILE ".dockerignore"
/* What the SDK sends when a Dockerfile has a CMD or an ENTRYPOINT. */
#define DEFAULT_READY_COMMAND "sleep 20"
#define INTERPRETER_IMAGE "e2bdev/code-interpreter"
#define INTERPRETER_START "/root/.jupyter/start-up.sh"

void plan_free(struct plan *plan)
{
	registry_login_free(&plan->login);
	build_steps_free(&plan->steps);
	recipe_free(&plan->recipe);
	e2b_toml_free(&plan->config);
	free(plan->ignore_name);
	context_free(plan->context);
}

static int read_text(struct call *call, const struct context *context, const char *path,
		     struct buf *text)
{
	AUTO_CLOSE int fd = context_open_file(call, context, path);
	if (fd < 0)
		return fd;
	return user_text_read(call, path, fd, text);
}

/* The caller owns the result. */
static char *absolute_path(const struct plan *plan, const char *path)
{
	if (*path == '/')
		return xstrdup(path);
	return xasprintf("/%s/%s", plan->context->path, path);
}

/* The user has named it, so it may be anywhere but in the mount. */
static int read_chosen(struct call *call, const struct plan *plan, const char *path,
		       struct buf *text)
{
	AUTO_FREE char *absolute = absolute_path(plan, path);
	AUTO_CONTEXT *machine = NULL;

	if (*path != '/' && plan->request->context_is_closed)
		return read_text(call, plan->context, path, text);
	int r = context_open(call, "/", plan->request->mountpoint, &machine);
	if (r == 0)
		r = read_text(call, machine, absolute, text);
	return r;
}

static int read_config(struct call *call, struct plan *plan)
{
	const char *chosen = plan->request->settings->config;
	AUTO_BUF text = { 0 };
	int r;

	if (chosen && streq(chosen, "none"))
		return 0;
	if (chosen)
		r = read_chosen(call, plan, chosen, &text);
	else if ((r = read_text(call, plan->context, CONFIG, &text)) == -ENOENT)
		return 0;

	plan->config_name = chosen ?: CONFIG;
	if (r == 0)
		r = e2b_toml_parse(call, plan->config_name, buf_text(&text), &plan->config);
	return r;
}

/* Reads the Dockerfile, or a file beside it. One that the context's own e2b.toml names is held to
 * the context, as all else there is. */
static int read_by_dockerfile(struct call *call, const struct plan *plan, const char *path,
			      struct buf *text)
{
	const struct template_settings *given = plan->request->settings;

	if (given->dockerfile || (given->config && plan->config.settings.dockerfile))
		return read_chosen(call, plan, path, text);
	if (*path == '/')
		return fail(call, -EXDEV, "%.300s is absolute: give its path from the context",
			    path);
	return read_text(call, plan->context, path, text);
}

static int read_dockerfile(struct call *call, struct plan *plan, struct buf *text)
{
	static const char *const names[] = { "e2b.Dockerfile", "Dockerfile", "dockerfile" };

	if ((plan->dockerfile_name = plan->request->settings->dockerfile))
		return read_by_dockerfile(call, plan, plan->dockerfile_name, text);

	if ((plan->dockerfile_name = plan->config.settings.dockerfile)) {
		int r = read_by_dockerfile(call, plan, plan->dockerfile_name, text);
		if (r < 0)
			call_explain(call, "%s:%u: %s", plan->config_name,
				     plan->config.dockerfile_line, call->why);
		return r;
	}

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		plan->dockerfile_name = names[i];
		int r = read_text(call, plan->context, names[i], text);
		if (r != -ENOENT)
			return r;
	}
	return fail(call, -ENOENT,
		    "the context has no e2b.Dockerfile or Dockerfile: add one, or name another "
		    "with the dockerfile setting");
}

static int make_recipe(struct call *call, struct plan *plan)
{
	const struct template_settings *given = plan->request->settings;
	AUTO_BUF text = { 0 };

	int r = read_dockerfile(call, plan, &text);
	if (r < 0)
		return r;

	struct dockerfile file = { plan->dockerfile_name, buf_text(&text), given->arguments,
				   given->target };
	return dockerfile_parse(call, &file, &plan->recipe);
}

static int read_ignore_rules(struct call *call, struct plan *plan, struct ignore_rules *rules)
{
	AUTO_FREE char *name = xasprintf("%s" IGNORE_FILE, plan->dockerfile_name);
	AUTO_BUF text = { 0 };

	int r = read_by_dockerfile(call, plan, name, &text);
	if (r == 0 && faccessat(plan->context->fd, IGNORE_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		recipe_remark(&plan->recipe, NOTE, 0,
			      "as in Docker, " IGNORE_FILE " is not read, since there is %s", name);
	if (r == -ENOENT) {
		free(name);
		name = xstrdup(IGNORE_FILE);
		r = read_text(call, plan->context, name, &text);
	}
	if (r == -ENOENT)
		return 0;

	plan->ignore_name = TAKE(name);
	if (r == 0)
		r = ignore_rules_parse(call, plan->ignore_name, buf_text(&text), rules);
	return r;
}

static void add_steps(json_object *to, json_object *from, size_t *next, size_t end)
{
	for (; *next < end; ++*next)
		json_object_array_add(to, json_object_get(json_object_array_get_idx(from, *next)));
}

static int make_steps(struct call *call, struct plan *plan)
{
	AUTO(ignore_rules_free) struct ignore_rules rules = { 0 };
	struct recipe *recipe = &plan->recipe;
	json_object *all = plan->steps.all = must_have(json_object_new_array());
	size_t next = 0;

	int r = read_ignore_rules(call, plan, &rules);
	if (r < 0)
		return r;

	for (size_t i = 0; i < recipe->copy_count; i++) {
		const struct copy *copy = &recipe->copies[i];

		call->why[0] = '\0';
		add_steps(all, recipe->steps, &next, copy->position);
		r = copy_steps_add(call, plan->context, &rules, recipe, copy, &plan->steps);
		if (r < 0)
			return recipe_blame(call, recipe, copy->line, r);
	}
	add_steps(all, recipe->steps, &next, json_object_array_length(recipe->steps));
	return 0;
}

static int refuse_to_upload(struct call *call, const struct plan *plan, const char *secret)
{
	AUTO_FREE char *absolute = absolute_path(plan, secret);
	AUTO_FREE char *real = realpath(absolute, NULL);
	const char *path = real ? path_below(real + 1, plan->context->path) : NULL;

	for (size_t i = 0; path && i < plan->steps.parcel_count; i++) {
		const struct parcel *parcel = &plan->steps.parcels[i];

		for (size_t j = 0; j < parcel->list.count; j++)
			if (streq(listed_file_path(&parcel->list.files[j]), path))
				return fail(call, -EPERM,
					    "%s:%u: this would copy the registry's credentials, "
					    "%.200s, into the template: add them to %s",
					    plan->dockerfile_name, parcel->copy->line, path,
					    plan->ignore_name ?: IGNORE_FILE);
	}
	return 0;
}

static int find_login(struct call *call, struct plan *plan)
{
	const char *file = plan->request->settings->registry_auth;
	AUTO_BUF text = { 0 };

	if (!file)
		return registry_login_from_environment(call, plan->recipe.image, &plan->login);

	/* Without its name, which may be the password itself, given by mistake. */
	int r = read_chosen(call, plan, file, &text);
	if (r == -ENOENT || r == -ENAMETOOLONG)
		return fail(call, r,
			    "registry_auth names no file: give the absolute path of one that holds "
			    "the credentials");
	if (r == 0)
		r = registry_login_parse(call, plan->recipe.image, file, buf_text(&text),
					 &plan->login);
	if (r == 0)
		r = refuse_to_upload(call, plan, file);
	return r;
}

static void choose_settings(struct plan *plan)
{
	const struct template_settings *given = plan->request->settings;
	const struct template_settings *kept = &plan->config.settings;

	plan->cpus = given->cpus ?: kept->cpus;
	plan->memory_mb = given->memory_mb ?: kept->memory_mb;
	plan->start_command =
		given->start_command ?: kept->start_command ?: plan->recipe.start_command;
	plan->ready_command = given->ready_command ?: kept->ready_command;
	if (plan->start_command && !plan->ready_command)
		plan->ready_command = DEFAULT_READY_COMMAND;
}

static bool is_interpreter(const char *image)
{
	const char *name = strstr(image, INTERPRETER_IMAGE);

	return name && (name == image || name[-1] == '/') &&
	       strchr(":@", name[strlen(INTERPRETER_IMAGE)]);
}

static void warn_of_unread_config(struct plan *plan)
{
	const struct template_settings *given = plan->request->settings;
	AUTO_FREE char *directory = path_parent(plan->dockerfile_name);
	AUTO_FREE char *path = path_join(directory, CONFIG);
	AUTO_BUF text = { 0 };
	struct call quiet = { 0 };

	if (!given->config && !plan->config_name && read_chosen(&quiet, plan, path, &text) == 0)
		recipe_remark(&plan->recipe, WARNING, 0,
			      "%s is not read, since it is not at the context's root: name it with "
			      "the config setting",
			      path);
}

/* With no USER, Docker starts a command as root. So did the builds for which e2b.toml was made,
 * whatever the USER. */
static void note_start_user(struct plan *plan)
{
	const char *command = plan->start_command, *user = plan->recipe.user;

	if (!command || starts_with(command, "sudo "))
		return;
	if (!user)
		recipe_remark(
			&plan->recipe, NOTE, 0,
			"the start command runs as user: if it needs root, put sudo before it");
	else if (command == plan->config.settings.start_command && !streq(user, "root"))
		recipe_remark(&plan->recipe, NOTE, 0,
			      "the start command runs as %.80s, the last USER, and not as root",
			      user);
}

static void add_remarks(struct plan *plan)
{
	const char *kept_name = plan->config.template_name;
	AUTO_FREE char *name = xstrndup(plan->request->name, strcspn(plan->request->name, ":"));

	for (size_t i = 0; i < plan->config.warnings.count; i++)
		recipe_remark(&plan->recipe, WARNING, 0, "%s", plan->config.warnings.items[i]);
	warn_of_unread_config(plan);
	if (kept_name && *kept_name && !streq(kept_name, name))
		recipe_remark(&plan->recipe, NOTE, 0,
			      "%s names the template %.128s, but this is %s", plan->config_name,
			      kept_name, name);
	note_start_user(plan);
	if (!plan->start_command && is_interpreter(plan->recipe.image))
		recipe_remark(&plan->recipe, WARNING, 0,
			      "without a start command this image runs no code interpreter: give "
			      "--start-cmd " INTERPRETER_START ", or that as start_cmd");
}

int plan_make(struct call *call, const struct template_request *request, struct plan *out)
{
	out->request = request;
	int r = context_open(call, request->context, request->mountpoint, &out->context);
	if (r == 0)
		r = read_config(call, out);
	if (r == 0)
		r = make_recipe(call, out);
	if (r == 0)
		r = make_steps(call, out);
	if (r == 0)
		r = find_login(call, out);
	if (r < 0)
		return r;

	call->why[0] = '\0';
	choose_settings(out);
	add_remarks(out);
	return 0;
}

json_object *plan_describe(const struct plan *plan)
{
	json_object *body = must_have(json_object_new_object());

	json_set_string(body, "fromImage", plan->recipe.image);
	if (plan->login.request)
		json_object_object_add(body, "fromImageRegistry",
				       json_object_get(plan->login.request));
	json_object_object_add(body, "steps", json_object_get(plan->steps.all));
	json_set_bool(body, "force", plan->request->settings->no_cache);
	if (plan->start_command)
		json_set_string(body, "startCmd", plan->start_command);
	if (plan->ready_command)
		json_set_string(body, "readyCmd", plan->ready_command);
	return body;
}
