embed_script = generator(
  find_program('guest/embed'),
  output: '@BASENAME@_sh.c',
  arguments: ['@INPUT@', '@OUTPUT@'],
)

layer_sources += embed_script.process(
  'guest/batch.sh',
  'guest/common.sh',
  'guest/content.sh',
  'guest/names.sh',
  'guest/probe.sh',
  'guest/read.sh',
  'guest/stat.sh',
)

layer_sources += files(
  'api.c',
  'builds.c',
  'connect.c',
  'control.c',
  'copies.c',
  'creation.c',
  'creation_options.c',
  'envd.c',
  'guest.c',
  'interpreter.c',
  'json_lines.c',
  'local_server.c',
  'process.c',
  'sandbox_info.c',
  'script.c',
  'settings.c',
  'status.c',
)
