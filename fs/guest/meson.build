# All but main(), so that tests can run it in their own process.
guest_sources = files(
  'attach.c',
  'deflate.c',
  'dispatch.c',
  'errand.c',
  'huffman.c',
  'inbox.c',
  'outbox.c',
  'packing.c',
  'ports/ports.c',
  'ports/sockets.c',
  'premises.c',
  'roll.c',
  'server.c',
  'stream.c',
)
subdir('files')

subdir('commands')

# The program runs in the sandbox, so it is static and takes none of this build's options.
guest_flags = [
  '-std=gnu17',
  '-O2',
  '-Wall',
  '-D_GNU_SOURCE',
  '-ffunction-sections',
  '-fdata-sections',
  '-fstack-protector-strong',
  '-I' + meson.project_source_root() / 'include',
]
if get_option('werror')
  guest_flags += '-Werror'
endif

guest_programs = {}
foreach machine : ['aarch64', 'x86_64']
  compiler = find_program(machine + '-linux-gnu-gcc')
  compile = generator(
    compiler,
    output: '@BASENAME@.o',
    depfile: '@BASENAME@.d',
    arguments: guest_flags + ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
  guest_programs += {
    machine: custom_target(
      'e2bfs-guest-' + machine,
      input: compile.process(
        files('main.c') + guest_sources + wire_sources + libc_only_sources,
        preserve_path_from: meson.project_source_root(),
      ),
      output: 'e2bfs-guest-' + machine,
      command: [compiler, '-static', '-s', '-Wl,--gc-sections', '@INPUT@', '-o', '@OUTPUT@'],
    ),
  }
endforeach
