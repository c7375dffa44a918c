layer_sources += files(
  'acl.c',
  'batch.c',
  'echoes.c',
  'files_tree.c',
  'link_target.c',
  'root.c',
  'roster.c',
  'sandbox_directory.c',
  'status.c',
  'watch_file.c',
)
