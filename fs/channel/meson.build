layer_sources += files(
  'channel.c',
  'download.c',
  'gauge.c',
  'pace.c',
  'start.c',
  'switchboard.c',
  'upload.c',
)

embedded = {
  'guest_aarch64': guest_programs['aarch64'],
  'guest_x86_64': guest_programs['x86_64'],
  'start_script': files('start.sh'),
}
foreach name, file : embedded
  layer_sources += custom_target(
    name,
    input: file,
    output: name + '.c',
    command: [find_program('embed'), name, '@INPUT@', '@OUTPUT@'],
  )
endforeach
