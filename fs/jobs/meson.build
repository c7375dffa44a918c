layer_sources += files(
  'chunk_log.c',
  'job.c',
  'job_directory.c',
  'job_files.c',
  'job_inputs.c',
  'job_outputs.c',
)

subdir('cells')
subdir('commands')
subdir('templates')
