#include <e2bfs/item/echo.h>

static void path_free(struct echo_path *path)
{
	for (size_t i = 0; i < path->count; i++) {
		item_drop(path->steps[i].item);
		free(path->steps[i].name);
	}
	free(path->steps);
}

void echo_free(struct echo *echo)
{
	path_free(&echo->at);
	path_free(&echo->from);
}
