#include "preview.h"

static void add_text(struct buf *line, const char *text)
{
	buf_add_printable(line, text, strlen(text));
}

static void show_setting(struct report *report, const char *label, const char *value,
			 const char *origin)
{
	AUTO_BUF line = { 0 };

	if (!value)
		return;
	buf_printf(&line, "%s: ", label);
	add_text(&line, value);
	if (origin)
		buf_printf(&line, " (from %s)", origin);
	report_text(report, "%s", line.data);
}

static void show_number(struct report *report, const char *label, unsigned value, const char *unit,
			const char *origin)
{
	AUTO_FREE char *text = xasprintf("%u%s", value, unit);

	if (value > 0)
		show_setting(report, label, text, origin);
}

/* NULL for what the user gave just now. */
static const char *origin_of(const struct plan *plan, bool given, bool kept, const char *otherwise)
{
	if (given)
		return NULL;
	return kept ? plan->config_name : otherwise;
}

/* Of arguments, only the names: people do put secrets there. */
static void show_names(struct report *report, const struct template_settings *given)
{
	AUTO_BUF tags = { 0 };
	AUTO_BUF arguments = { 0 };

	for (size_t i = 0; given->tags && i < json_object_array_length(given->tags); i++)
		buf_printf(&tags, "%s%s", i > 0 ? ", " : "",
			   json_object_get_string(json_object_array_get_idx(given->tags, i)));
	if (given->arguments) {
		json_object_object_foreach(given->arguments, name, value) {
			(void)value;
			buf_printf(&arguments, "%s%s", arguments.length > 0 ? ", " : "", name);
		}
	}
	show_setting(report, "Build arguments", arguments.data, NULL);
	show_setting(report, "Tags", tags.data, NULL);
}

void preview_settings(struct report *report, const struct plan *plan)
{
	const struct template_settings *given = plan->request->settings;
	const struct template_settings *kept = &plan->config.settings;

	show_setting(report, "Context", plan->request->context, NULL);
	show_setting(report, "Settings", plan->config_name, NULL);
	show_setting(report, "Dockerfile", plan->dockerfile_name,
		     origin_of(plan, given->dockerfile, kept->dockerfile, NULL));
	show_setting(report, "Ignore file", plan->ignore_name, NULL);
	show_setting(report, "Target", given->target, NULL);
	show_setting(report, "Image", plan->recipe.image, NULL);
	if (plan->login.request)
		show_setting(report, "Credentials for", plan->login.host, plan->login.origin);
	show_setting(
		report, "Start command", plan->start_command,
		origin_of(plan, given->start_command, kept->start_command, plan->dockerfile_name));
	show_setting(report, "Ready command", plan->ready_command,
		     origin_of(plan, given->ready_command, kept->ready_command, "the defaults"));
	show_number(report, "CPUs", plan->cpus, "", origin_of(plan, given->cpus, true, NULL));
	show_number(report, "Memory", plan->memory_mb, " MiB",
		    origin_of(plan, given->memory_mb, true, NULL));
	show_names(report, given);
	if (given->no_cache)
		show_setting(report, "Cache", "not used", NULL);

	for (size_t i = 0; i < plan->recipe.remarks.count; i++) {
		AUTO_BUF line = { 0 };

		add_text(&line, plan->recipe.remarks.items[i]);
		report_text(report, "%s", line.data);
	}
}

static void add_script(struct buf *line, const char *script)
{
	for (; *script; script++) {
		buf_putc(line, *script);
		if (*script == '\n' && script[1])
			buf_puts(line, "         ");
	}
}

static void show_step(struct report *report, json_object *step, size_t number)
{
	const char *type = json_get_string(step, "type", "");
	AUTO_BUF line = { 0 };

	if (streq(type, "RUN")) {
		buf_puts(&line, step_argument(step, 1) ? " (as root) " : " ");
		add_script(&line, step_argument(step, 0));
	} else if (streq(type, "ENV")) {
		for (size_t i = 0; step_argument(step, i); i += 2) {
			buf_printf(&line, " %s=", step_argument(step, i));
			buf_add_quoted(&line, step_argument(step, i + 1));
		}
	} else {
		if (step_argument(step, 2) && *step_argument(step, 2))
			buf_printf(&line, " --chown=%s", step_argument(step, 2));
		if (step_argument(step, 3) && *step_argument(step, 3))
			buf_printf(&line, " --chmod=%s", step_argument(step, 3));
		for (size_t i = 0; i < 2 && step_argument(step, i); i++)
			buf_printf(&line, " %s", step_argument(step, i));
	}
	report_text(report, "%3zu  %s%s", number, type, buf_text(&line));
}

static void show_file(struct report *report, const struct listed_file *file)
{
	AUTO_BUF size = { 0 };
	AUTO_BUF name = { 0 };

	if (!S_ISREG(file->mode) && !S_ISLNK(file->mode))
		return;
	add_text(&name, listed_file_path(file));
	if (file->path) {
		buf_puts(&name, " as ");
		add_text(&name, file->name);
	}
	if (file->target) {
		buf_puts(&name, " -> ");
		add_text(&name, file->target);
	} else {
		buf_add_size(&size, (double)file->size);
	}
	report_text(report, "%16s  %s", buf_text(&size), name.data);
}

static void show_parcel(struct report *report, const struct parcel *parcel)
{
	struct file_totals totals = { 0 };
	AUTO_BUF line = { 0 };

	for (size_t i = 0; i < parcel->list.count; i++)
		show_file(report, &parcel->list.files[i]);

	file_totals_add(&totals, &parcel->list);
	buf_add_file_totals(&line, &totals);
	buf_puts(&line, "; packed, ");
	buf_add_size(&line, (double)parcel->length);
	report_text(report, "       %s; hash %.12s", line.data, parcel->hash);
}

void preview_steps(struct report *report, const struct plan *plan)
{
	const struct build_steps *steps = &plan->steps;

	report_text(report, "Steps:");
	for (size_t i = 0, next = 0; i < json_object_array_length(steps->all); i++) {
		json_object *step = json_object_array_get_idx(steps->all, i);

		show_step(report, step, i + 1);
		if (next < steps->parcel_count && steps->parcels[next].step == step)
			show_parcel(report, &steps->parcels[next++]);
	}
}
