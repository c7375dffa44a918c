kernel_sources = files(
  'directories.c',
  'files.c',
  'handshake.c',
  'inodes.c',
  'names.c',
  'reads.c',
  'request.c',
  'session.c',
  'signals.c',
  'streams.c',
  'xattrs.c',
)
