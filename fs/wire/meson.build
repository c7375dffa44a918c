wire_sources = files(
  'codec.c',
  'mail.c',
)

layer_sources += wire_sources
