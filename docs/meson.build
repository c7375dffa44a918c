subdir('man')

install_subdir(
  meson.current_source_dir(),
  install_dir: get_option('datadir') / 'doc/e2bfs',
  strip_directory: true,
  exclude_directories: 'man',
  exclude_files: 'meson.build',
)
