layer_sources += files(
  'item.c',
  'job.c',
  'job_directory.c',
  'job_files.c',
  'job_inputs.c',
  'job_outputs.c',
  'mount.c',
  'synthetic.c',
)
