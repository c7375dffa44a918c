layer_sources += files(
  'account_source.c',
  'direct_source.c',
  'fleet.c',
  'hosted_source.c',
  'keeper.c',
  'local_source.c',
  'member.c',
  'member_directory.c',
  'orders.c',
  'source.c',
)
