layer_sources += files(
  'chunk_log.c',
)

subdir('template')
