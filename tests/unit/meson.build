# Each name is a cmocka program, test_NAME.c, linked with every layer below the kernel's.
units = [
  'account',
  'base',
  'cell_output',
  'chunk_log',
  'e2b_toml',
  'env_file',
  'link_target',
  'options',
  'progress',
  'replies',
  'synthetic',
  'template_input',
  'template_vectors',
  'text',
]

# Those of them that test a part of a program.
parts = {
  'account': declare_dependency(include_directories: '../../fs/account'),
  'options': declare_dependency(sources: '../../fs/options.c', include_directories: '../../fs'),
  'progress': declare_dependency(
    sources: '../../tools/e2bctl/progress.c',
    include_directories: '../../tools/e2bctl',
  ),
}

foreach name : units
  test(
    name,
    executable(
      'test_' + name,
      'test_@0@.c'.format(name),
      dependencies: [layers_dep, cmocka, parts.get(name, [])],
    ),
    env: {'E2BFS_TEST_DATA': meson.project_source_root() / 'tests/data'},
    suite: 'unit',
    timeout: 120,
  )
endforeach
