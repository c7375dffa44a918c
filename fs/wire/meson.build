wire_sources = files(
  'changes.c',
  'circuit.c',
  'codec.c',
  'commands.c',
  'deltas.c',
  'events.c',
  'files.c',
  'locks.c',
  'looks.c',
  'mail.c',
  'ports.c',
  'reads.c',
)

layer_sources += wire_sources
