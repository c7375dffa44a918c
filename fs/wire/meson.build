wire_sources = files(
  'changes.c',
  'codec.c',
  'files.c',
  'looks.c',
  'mail.c',
  'reads.c',
)

layer_sources += wire_sources
