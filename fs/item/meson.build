layer_sources += files(
  'item.c',
  'mount.c',
  'synthetic.c',
)
