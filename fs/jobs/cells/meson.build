layer_sources += files(
  'cell_output.c',
  'cell_results.c',
  'cells.c',
)
