# These need nothing but libc, and go into e2bfs-guest too.
libc_only_sources = files(
  'alloc.c',
  'base64.c',
  'budget.c',
  'buf.c',
  'call.c',
  'env_file.c',
  'localfs.c',
  'log.c',
  'mounts.c',
  'table.c',
  'task.c',
  'text.c',
  'thread.c',
  'workers.c',
)

base_sources = libc_only_sources + files('detach.c', 'json.c', 'watchers.c')

base_dep = declare_dependency(
  link_with: static_library('base', base_sources, include_directories: headers, dependencies: [json, threads]),
  include_directories: headers,
  dependencies: [json, threads],
)
