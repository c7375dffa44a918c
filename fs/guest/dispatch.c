#include "dispatch.h"

struct dispatch {
	const struct premises *premises;
};

struct dispatch *dispatch_new(const struct premises *premises)
{
	struct dispatch *dispatch = NEW(struct dispatch);

	dispatch->premises = premises;
	return dispatch;
}

void dispatch_free(struct dispatch *dispatch)
{
	free(dispatch);
}

int dispatch_serve(struct dispatch *dispatch, enum request_kind kind, struct errand *errand)
{
	switch (kind) {
	default:
		return -EPROTO;
	}
}

bool dispatch_tick(struct dispatch *dispatch, double silence)
{
	return false;
}

void dispatch_goodbye(struct dispatch *dispatch)
{
}
