#include <e2bfs/jobs/template.h>

#include <sys/param.h>

#include "preview.h"
#include "upload.h"

#define SHORTEST_POLL 0.1
#define LONGEST_POLL 1.0
#define LONGEST_WHOLE_REASON 400

struct build {
	struct api *api;
	const struct template_request *request;
	struct report report;
	struct plan plan;
	struct build_ids ids;
	struct link *link; /* For the store, and for retries of our own. */
};

static void build_free(struct build *build)
{
	plan_free(&build->plan);
	link_free(build->link);
}

static int blame(struct call *call, const struct build *build, size_t parcel, int result)
{
	if (result >= 0)
		return 0;
	return recipe_blame(call, &build->plan.recipe, build->plan.steps.parcels[parcel].copy->line,
			    result);
}

static int measure_one(struct call *call, struct stage *stage, size_t item)
{
	struct build *build = stage->context;

	return blame(call, build, item,
		     parcel_measure(call, &build->plan.steps.parcels[item], &stage->done));
}

static int measure_parcels(struct call *call, struct build *build)
{
	struct stage stage = { "Hashing", build->plan.steps.parcel_count, measure_one, build };
	struct file_totals totals = { 0 };
	AUTO_BUF amount = { 0 };

	if (stage.item_count == 0)
		return 0;
	for (size_t i = 0; i < stage.item_count; i++)
		file_totals_add(&totals, &build->plan.steps.parcels[i].list);

	stage.total = totals.size;
	buf_add_file_totals(&amount, &totals);
	report_text(&build->report, "Hashing %s", amount.data);
	return stage_run(call, &stage, &build->report);
}

/* Two COPYs of the same source to the same place have one archive between them. */
static bool repeats_earlier_parcel(const struct plan *plan, size_t item)
{
	for (size_t i = 0; i < item; i++)
		if (streq(plan->steps.parcels[i].hash, plan->steps.parcels[item].hash))
			return true;
	return false;
}

static int upload_one(struct call *call, struct stage *stage, size_t item)
{
	struct build *build = stage->context;
	struct upload_route route = { build->api, &build->ids, build->link, &build->report,
				      build->request->outage };

	if (repeats_earlier_parcel(&build->plan, item))
		return 0;
	return blame(call, build, item,
		     parcel_upload(call, &route, &build->plan.steps.parcels[item], stage));
}

static int upload_parcels(struct call *call, struct build *build)
{
	struct stage stage = { "Uploading", build->plan.steps.parcel_count, upload_one, build };

	for (size_t i = 0; i < stage.item_count; i++)
		if (!repeats_earlier_parcel(&build->plan, i))
			stage.total += build->plan.steps.parcels[i].length;
	if (stage.item_count == 0)
		return 0;
	return stage_run(call, &stage, &build->report);
}

static int submit(struct call *call, struct build *build)
{
	const struct template_settings *settings = build->request->settings;
	const struct template_observer *observer = build->report.observer;
	struct build_order order = {
		.name = build->request->name,
		.tags = settings->tags,
		.cpus = build->plan.cpus,
		.memory_mb = build->plan.memory_mb,
	};

	int r = build_create(call, build->api, &order, &build->ids);
	if (r < 0)
		return r;
	if (observer->named)
		observer->named(observer->context, build->ids.template_id, build->ids.build_id);
	report_text(&build->report, "Template %s, build %s", build->ids.template_id,
		    build->ids.build_id);

	AUTO_JSON *body = plan_describe(&build->plan);
	r = upload_parcels(call, build);
	if (r == 0)
		r = build_start(call, build->api, &build->ids, body);
	return r;
}

static const char *label_of(const char *level)
{
	if (streq(level, "error"))
		return "error: ";
	if (streq(level, "warn"))
		return "warning: ";
	return "";
}

static void report_entries(struct report *report, const struct build_status *status)
{
	for (size_t i = 0; i < status->entry_count; i++) {
		json_object *entry = json_object_array_get_idx(status->entries, i);
		const char *level = json_get_string(entry, "level", "");

		report_text(report, "%s%s", label_of(level), json_get_string(entry, "message", ""));
	}
}

static int conclude(struct call *call, struct build *build, const struct build_status *status)
{
	if (status->state == BUILD_READY) {
		report_text(&build->report, "Template %s is ready", build->request->name);
		return 0;
	}
	/* A sentence is cut short, and a reason may quote a whole RUN before the cause. */
	if (status->reason && strlen(status->reason) > LONGEST_WHOLE_REASON)
		report_text(&build->report, "error: %s", status->reason);
	call_explain(call, "the build failed%s%.40s: %s", status->failed_step ? " at step " : "",
		     status->failed_step ?: "", status->reason ?: "the server gives no reason");
	return 1;
}

static int get_status(struct call *call, struct build *build, uint64_t offset,
		      struct build_status *status)
{
	struct retry retry = retry_begin(call, build->link);
	int r;

	do {
		r = build_status_get(call, build->api, &build->ids, offset, status);
		if (r == -EAGAIN && retry.failures == 0)
			report_text(&build->report, "%s; asking again", call->why);
	} while (retry_again(&retry, &r));
	return r;
}

static int follow(struct call *call, struct build *build)
{
	double pause = SHORTEST_POLL;

	for (uint64_t offset = 0;;) {
		AUTO_BUILD_STATUS status = { 0 };

		int r = get_status(call, build, offset, &status);
		if (r < 0)
			return r;
		report_entries(&build->report, &status);
		offset += status.entry_count;

		/* The log may have pages left after the build's end. */
		if (status.entry_count > 0) {
			pause = SHORTEST_POLL;
			continue;
		}
		if (status.state == BUILD_READY || status.state == BUILD_FAILED)
			return conclude(call, build, &status);
		if ((r = call_sleep(call, pause)) < 0)
			return r;
		pause = MIN(pause * 1.5, LONGEST_POLL);
	}
}

static int send_and_follow(struct call *call, struct build *build)
{
	int r = submit(call, build);
	if (r == -ETIME) {
		report_text(&build->report, "The server gave up waiting; asking for a new build");
		r = submit(call, build);
	}
	if (r < 0)
		return r;

	r = follow(call, build);
	if (r < 0)
		report_text(&build->report,
			    "No longer following the build, which goes on at the server");
	return r;
}

int template_build(struct call *call, struct api *api, const struct template_request *request,
		   const struct template_observer *observer)
{
	AUTO(build_free)
	struct build build = {
		.api = api,
		.request = request,
		.report = { observer, PTHREAD_MUTEX_INITIALIZER },
		.link = link_new(&(struct link_config){ .outage = request->outage }),
	};

	int r = template_check_name(call, request->name);
	if (r == 0)
		r = plan_make(call, request, &build.plan);
	if (r < 0)
		return r;
	build.report.secrets = &build.plan.login.secrets;
	preview_settings(&build.report, &build.plan);

	/* Hashing comes first, since the server waits only so long for a build to be started. */
	if ((r = measure_parcels(call, &build)) < 0)
		return r;
	if (request->settings->dry_run) {
		preview_steps(&build.report, &build.plan);
		report_text(&build.report, "This was a dry run: nothing was sent");
		return 0;
	}

	r = send_and_follow(call, &build);
	AUTO_FREE char *why = report_redact(&build.report, call->why);
	call_explain(call, "%s", why);
	return r;
}
