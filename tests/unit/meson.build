# Each name is a cmocka program, test_NAME.c, linked with every layer below the kernel's.
units = [
  'account',
  'base',
  'cell_output',
  'chunk_log',
  'e2b_toml',
  'engine_cache',
  'engine_changes',
  'engine_locks',
  'env_file',
  'guest_changes',
  'guest_locks',
  'guest_looks',
  'guest_matches',
  'guest_once',
  'inode_numbers',
  'link_target',
  'lock_ranges',
  'options',
  'packing',
  'progress',
  'replies',
  'synthetic',
  'template_input',
  'template_vectors',
  'text',
]

# The guest's code, behind a channel in the test's own process: see near_guest.h. It is linked whole,
# so that a name that e2bfs has too is an error.
near_guest = declare_dependency(
  link_whole: static_library(
    'near_guest',
    guest_sources + files('near_guest.c'),
    include_directories: '../../fs/guest',
    dependencies: base_dep,
  ),
)

guest_fixture = declare_dependency(sources: 'guest_fixture.c', dependencies: near_guest)
engine_fixture = declare_dependency(sources: 'engine_fixture.c', dependencies: guest_fixture)

# Those of them that test a part of a program.
parts = {
  'account': declare_dependency(include_directories: '../../fs/account'),
  'engine_cache': engine_fixture,
  'engine_changes': engine_fixture,
  'engine_locks': engine_fixture,
  'guest_changes': guest_fixture,
  'guest_locks': guest_fixture,
  'guest_looks': guest_fixture,
  'guest_matches': guest_fixture,
  'guest_once': guest_fixture,
  'inode_numbers': declare_dependency(include_directories: '../../fs/files'),
  'lock_ranges': declare_dependency(
    sources: '../../fs/kernel/lock_ranges.c',
    include_directories: '../../fs/kernel',
  ),
  'options': declare_dependency(sources: '../../fs/options.c', include_directories: '../../fs'),
  'packing': declare_dependency(dependencies: near_guest, include_directories: '../../fs/guest'),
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
