#include "upload.h"

#include <sys/param.h>

/* A link that is refused may just have expired. Fresh ones that are too will stay so. */
#define REFUSAL_LIMIT 3
/* An attempt that gets no further than an earlier one counts as progress only this many times, so
 * that a store which fails each at its end is given up on. */
#define SETBACK_LIMIT 10
/* A large archive is dear to send again, and a store may be slow to commit it. So its connection
 * may be silent for longer than others. */
#define LARGE_ARCHIVE (8UL << 20)
#define LARGE_STALL_LIMIT 60.0

struct upload {
	const struct upload_route *route;
	struct parcel *parcel;
	struct stage *stage;
	struct retry retry;
	unsigned refusals;

	struct packer *packer; /* Of this attempt. */
	uint64_t sent, furthest;
};

static ssize_t read_body(void *context, char *buffer, size_t size, uint64_t offset)
{
	struct upload *upload = context;

	ssize_t length = packer_read(upload->packer, buffer, size);
	if (length < 0)
		return length;

	upload->sent += length;
	upload->stage->done += length;
	if (upload->sent > upload->furthest || upload->retry.failures < SETBACK_LIMIT)
		retry_progress(&upload->retry);
	if (upload->sent > upload->furthest)
		upload->furthest = upload->sent;
	return length;
}

/* 0 leaves it to the link. Half of the outage is left for another attempt. */
static double stall_limit(const struct upload *upload)
{
	if (upload->parcel->length < LARGE_ARCHIVE)
		return 0;
	return MAX(MIN(LARGE_STALL_LIMIT, upload->route->outage / 2), 2.0);
}

static int put(struct call *call, struct upload *upload, const struct upload_link *link)
{
	AUTO_PACKER *packer = packer_new(call, upload->parcel);
	struct http_request request = {
		.body_length = upload->parcel->length,
		.read = read_body,
		.context = upload,
		.stall_limit = stall_limit(upload),
	};

	upload->packer = packer;
	upload->sent = 0;
	int r = upload_link_put(&upload->retry, link, request);
	upload->packer = NULL;
	if (r < 0)
		upload->stage->done -= upload->sent;

	upload->refusals = r == -EKEYEXPIRED ? upload->refusals + 1 : 0;
	if (r == -EKEYEXPIRED && upload->refusals < REFUSAL_LIMIT)
		return -EAGAIN;
	return r;
}

/* Returns 1 if the server has the archive already. */
static int attempt(struct call *call, struct upload *upload)
{
	const struct upload_route *route = upload->route;
	AUTO_UPLOAD_LINK link = { 0 };

	int r = upload_link_get(call, route->api, route->ids, upload->parcel->hash, &link);
	if (r < 0 || link.present)
		return r ?: 1;

	r = put(call, upload, &link);
	if (r == -EAGAIN)
		report_text(route->report, "COPY %s: %s; starting again",
			    upload->parcel->copy->source, call->why);
	return r;
}

int parcel_upload(struct call *call, const struct upload_route *route, struct parcel *parcel,
		  struct stage *stage)
{
	struct upload upload = { route, parcel, stage, retry_begin(call, route->store) };
	AUTO_BUF size = { 0 };
	int r;

	buf_add_size(&size, (double)parcel->length);
	do
		r = attempt(call, &upload);
	while (retry_again(&upload.retry, &r));

	if (r == -EFBIG)
		return fail(
			call, r,
			"the archive of %.200s, %s, is more than the store takes at once (5 GB on "
			"S3): give each large directory or file a COPY of its own, and cut up a "
			"larger file with split(1)",
			parcel->copy->source, size.data);
	if (r < 0)
		return r;

	if (r > 0) {
		stage->total -= parcel->length;
		report_text(route->report, "COPY %s: already on the server", parcel->copy->source);
	} else {
		report_text(route->report, "COPY %s: uploaded %s", parcel->copy->source, size.data);
	}
	return 0;
}
