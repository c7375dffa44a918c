embed_script = generator(
  find_program('guest/embed'),
  output: '@BASENAME@_sh.c',
  arguments: ['@INPUT@', '@OUTPUT@'],
)

layer_sources += embed_script.process(
  'guest/common.sh',
  'guest/probe.sh',
)

layer_sources += files(
  'connect.c',
  'envd.c',
  'guest.c',
  'process.c',
  'script.c',
)
