layer_sources += files(
  'echo.c',
  'item.c',
  'mount.c',
  'synthetic.c',
)
