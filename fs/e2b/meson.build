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
  'api.c',
  'builds.c',
  'connect.c',
  'control.c',
  'envd.c',
  'guest.c',
  'local_server.c',
  'process.c',
  'sandbox_info.c',
  'script.c',
  'settings.c',
)
