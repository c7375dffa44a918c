#include "plan.h"

#include "user_text.h"

/* What the SDK sends when a Dockerfile has a CMD or an ENTRYPOINT. */
#define DEFAULT_READY_COMMAND "sleep 20"

void plan_free(struct plan *plan)
{
	for (size_t i = 0; plan->parcels && i < plan->recipe.copy_count; i++)
		file_list_free(&plan->parcels[i].list);
	free(plan->parcels);
	recipe_free(&plan->recipe);
	free(plan->dockerfile);
	context_free(plan->context);
}

static int read_text(struct call *call, const struct context *context, const char *path,
		     struct buf *text)
{
	AUTO_CLOSE int fd = context_open_file(call, context, path);

	return fd < 0 ? fd : user_text_read(call, path, fd, text);
}

/* The user has named it, so it may be anywhere but in the mount. */
static int read_chosen_dockerfile(struct call *call, const struct template_request *request,
				  const struct plan *plan, struct buf *text)
{
	const char *path = plan->dockerfile;
	AUTO_CONTEXT *machine = NULL;

	if (*path != '/' && request->context_is_closed)
		return read_text(call, plan->context, path, text);

	AUTO_FREE char *absolute =
		*path == '/' ? xstrdup(path) : xasprintf("/%s/%s", plan->context->path, path);
	return context_open(call, "/", request->mountpoint, &machine)
		       ?: read_text(call, machine, absolute, text);
}

static int read_dockerfile(struct call *call, const struct template_request *request,
			   struct plan *plan, struct buf *text)
{
	static const char *const names[] = { "e2b.Dockerfile", "Dockerfile", "dockerfile" };

	if (request->settings->dockerfile) {
		plan->dockerfile = xstrdup(request->settings->dockerfile);
		return read_chosen_dockerfile(call, request, plan, text);
	}

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		int r = read_text(call, plan->context, names[i], text);
		if (r != -ENOENT) {
			plan->dockerfile = xstrdup(names[i]);
			return r;
		}
	}
	return fail(call, -ENOENT,
		    "the context has no e2b.Dockerfile or Dockerfile: add one, or name another "
		    "with the dockerfile setting");
}

static int read_ignore_rules(struct call *call, const struct context *context,
			     struct ignore_rules *rules)
{
	AUTO_BUF text = { 0 };

	int r = read_text(call, context, ".dockerignore", &text);
	if (r < 0 && r != -ENOENT)
		return r;
	call->why[0] = '\0';
	return ignore_rules_parse(call, buf_text(&text), rules);
}

int plan_blame(struct call *call, const struct plan *plan, size_t copy, int error)
{
	return fail(call, error, "%s:%u: %s", plan->dockerfile, plan->recipe.copies[copy].line,
		    call_cause(call, error));
}

static int list_files(struct call *call, struct plan *plan)
{
	AUTO(ignore_rules_free) struct ignore_rules rules = { 0 };

	int r = read_ignore_rules(call, plan->context, &rules);
	if (r < 0)
		return r;

	plan->parcels = xcalloc(plan->recipe.copy_count + 1, sizeof(*plan->parcels));
	for (size_t i = 0; i < plan->recipe.copy_count; i++) {
		const struct copy_step *copy = &plan->recipe.copies[i];
		struct parcel *parcel = &plan->parcels[i];

		*parcel = (struct parcel){ plan->context, copy->source, copy->destination };
		r = file_list_collect(call, plan->context, &rules, copy->source, &parcel->list);
		if (r < 0)
			return plan_blame(call, plan, i, r);
	}
	return 0;
}

int plan_make(struct call *call, const struct template_request *request, struct plan *out)
{
	AUTO_BUF text = { 0 };

	return context_open(call, request->context, request->mountpoint, &out->context)
		       ?: read_dockerfile(call, request, out, &text)
		       ?: dockerfile_parse(call, out->dockerfile, buf_text(&text), &out->recipe)
		       ?: list_files(call, out);
}

json_object *plan_describe(const struct plan *plan, const struct template_settings *settings)
{
	const char *start = settings->start_command ?: plan->recipe.start_command;
	const char *ready = settings->ready_command ?: start ? DEFAULT_READY_COMMAND : NULL;
	json_object *body = must_have(json_object_new_object());

	for (size_t i = 0; i < plan->recipe.copy_count; i++)
		json_set_string(plan->recipe.copies[i].step, "filesHash", plan->parcels[i].hash);

	json_set_string(body, "fromImage", plan->recipe.image);
	json_object_object_add(body, "steps", json_object_get(plan->recipe.steps));
	json_set_bool(body, "force", settings->no_cache);
	if (start)
		json_set_string(body, "startCmd", start);
	if (ready)
		json_set_string(body, "readyCmd", ready);
	return body;
}
