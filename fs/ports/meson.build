layer_sources += files(
  'connections.c',
  'ports.c',
  'trunk.c',
)
