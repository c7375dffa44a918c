# Each name is a cmocka program, test_NAME.c, linked with every layer below the kernel's.
units = [
  'synthetic',
  'template_input',
  'template_vectors',
]

foreach name : units
  test(
    name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [layers_dep, cmocka]),
    env: {'E2BFS_TEST_DATA': meson.project_source_root() / 'tests/data'},
    suite: 'unit',
    timeout: 120,
  )
endforeach
