e2bctl_sources = files(
  'batch.c',
  'build.c',
  'cancel.c',
  'code.c',
  'forward.c',
  'job.c',
  'main.c',
  'mount.c',
  'progress.c',
  'relay.c',
  'run.c',
  'status.c',
  'sync.c',
  'templates.c',
  'unmount.c',
)

e2bctl = executable('e2bctl', e2bctl_sources, dependencies: layers_dep, install: true)
