#include "recipe.h"

#define REMARK_LIMIT 100

void recipe_free(struct recipe *recipe)
{
	for (size_t i = 0; i < recipe->copy_count; i++) {
		struct copy *copy = &recipe->copies[i];

		free(copy->source);
		free(copy->destination);
		free(copy->owner);
		free(copy->mode);
		words_free(&copy->excluded);
	}
	free(recipe->copies);
	free(recipe->name);
	free(recipe->image);
	free(recipe->start_command);
	free(recipe->user);
	json_object_put(recipe->steps);
	words_free(&recipe->remarks);
}

void recipe_remark(struct recipe *recipe, const char *level, unsigned line, const char *format, ...)
{
	AUTO_BUF remark = { 0 };
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *text = xvasprintf(format, arguments);
	va_end(arguments);

	if (recipe->remarks.count == REMARK_LIMIT)
		buf_puts(&remark, WARNING ": there are more notes or warnings than these");
	else if (line > 0)
		buf_printf(&remark, "%s: %s:%u: %s", level, recipe->name, line, text);
	else
		buf_printf(&remark, "%s: %s", level, text);

	if (recipe->remarks.count <= REMARK_LIMIT && !words_have(&recipe->remarks, remark.data))
		words_add(&recipe->remarks, remark.data, remark.length);
}

int recipe_blame(struct call *call, const struct recipe *recipe, unsigned line, int error)
{
	return fail(call, error, "%s:%u: %s", recipe->name, line, call_cause(call, error));
}

json_object *steps_add(json_object *steps, const char *type, const char *argument)
{
	json_object *step = json_append_object(steps);

	json_set_string(step, "type", type);
	json_set_array(step, "args");
	json_set_bool(step, "force", false);
	if (argument)
		step_add_argument(step, argument);
	return step;
}

void steps_add_script_for_root(json_object *steps, const char *script)
{
	step_add_argument(steps_add(steps, "RUN", script), "root");
}

/* Whether it has run, with nothing but copies since. */
static bool has_just_run(json_object *steps, const char *script)
{
	for (size_t i = json_object_array_length(steps); i-- > 0;) {
		json_object *step = json_object_array_get_idx(steps, i);

		if (!streq(json_get_string(step, "type", ""), "COPY"))
			return streq(step_argument(step, 0), script);
	}
	return false;
}

void steps_add_directories(json_object *steps, const char *path, bool only_parent,
			   const char *owner)
{
	if (!*owner || streq(owner, "root") || streq(owner, "root:root") || streq(owner, "0") ||
	    streq(owner, "0:0"))
		return;

	AUTO_FREE char *script =
		xasprintf("set -e\n"
			  "to=\"%s\" owner=\"%s\"\n" ADD_OWNERS_GROUP
			  "parents() { directory \"$(dirname -- \"$1\")\"; }\n"
			  "directory() {\n"
			  "  [[ -e $1 ]] || parents \"$1\"\n"
			  "  [[ -e $1 ]] || { mkdir -- \"$1\"; chown -- \"$owner\" \"$1\"; }\n"
			  "}\n"
			  "%s \"${to:-.}\"",
			  path, owner, only_parent ? "parents" : "directory");
	if (!has_just_run(steps, script))
		steps_add_script_for_root(steps, script);
}

int steps_check_count(struct call *call, size_t count)
{
	if (count <= STEP_LIMIT)
		return 0;
	return fail(call, -E2BIG, "a build may have %d steps at most", STEP_LIMIT);
}

void step_add_argument(json_object *step, const char *text)
{
	json_object_array_add(json_get(step, "args", json_type_array),
			      must_have(json_object_new_string(text)));
}

const char *step_argument(json_object *step, size_t index)
{
	json_object *arguments = json_get(step, "args", json_type_array);

	return json_object_get_string(json_object_array_get_idx(arguments, index));
}
