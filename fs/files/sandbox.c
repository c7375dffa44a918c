#include <e2bfs/files/sandbox.h>

#include <e2bfs/base/thread.h>

int sandbox_open(struct call *call, const struct sandbox_config *config, struct sandbox **out)
{
	AUTO_FREE struct sandbox *sandbox = NEW(struct sandbox);
	AUTO_FREE char *mount_id = new_mount_id();

	int r = envd_new(call, &config->envd, &sandbox->envd);
	if (r == 0)
		r = channel_open(call, sandbox->envd, mount_id, config->compresses,
				 &sandbox->channel);
	if (r < 0) {
		envd_free(sandbox->envd);
		return r;
	}
	sandbox->budget = config->budget;
	sandbox->files = files_new(sandbox->channel, config->budget, sandbox->envd->sandbox_id,
				   config->files);
	sandbox_touch(sandbox);
	*out = TAKE(sandbox);
	return 0;
}

void sandbox_close(struct sandbox *sandbox)
{
	if (!sandbox)
		return;
	files_close(sandbox->files);
	channel_close(sandbox->channel);
	envd_free(sandbox->envd);
	free(sandbox);
}

void sandbox_touch(struct sandbox *sandbox)
{
	sandbox->last_used = monotonic_now();
}
