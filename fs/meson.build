# Each layer lists its sources in its own directory, and calls only those before it.
subdir('base')

layer_sources = []
subdir('net')
subdir('e2b')
subdir('wire')
subdir('guest')
subdir('channel')
subdir('files')
subdir('item')
subdir('jobs')
subdir('ports')
subdir('tree')
subdir('account')

layer_dependencies = [base_dep, archive, crypto, curl, isal, xxhash, cc.find_library('m')]

# Everything but FUSE, for e2bfs, e2bctl and the unit tests.
layers_dep = declare_dependency(
  link_with: static_library('layers', layer_sources, dependencies: layer_dependencies),
  dependencies: layer_dependencies,
)

subdir('kernel')

e2bfs = executable(
  'e2bfs',
  files('daemon.c', 'main.c', 'options.c') + kernel_sources,
  dependencies: [layers_dep, fuse],
  install: true,
)
