project(
  'e2bfs',
  'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DE2BFS_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    # Callbacks and operation tables fix their functions' signatures.
    '-Wno-unused-parameter',
    '-Wno-missing-field-initializers',
  ),
  language: 'c',
)

archive = dependency('libarchive')
crypto = dependency('libcrypto')
curl = dependency('libcurl', version: '>= 7.85')
fuse = dependency('fuse3', version: '>= 3.14')
isal = dependency('libisal')
json = dependency('json-c')
threads = dependency('threads')
# Its header alone is used, in e2bfs-guest too.
xxhash = dependency('libxxhash').partial_dependency(compile_args: true)
headers = include_directories('include')

subdir('docs')
subdir('fs')
subdir('tools')
subdir('tests')
