layer_sources += files(
  'cell_output.c',
  'cell_results.c',
  'chunk_log.c',
  'sandbox.c',
)

subdir('files')
subdir('template')
