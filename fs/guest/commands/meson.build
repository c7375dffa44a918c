guest_sources += files(
  'commands.c',
  'follow.c',
  'input.c',
  'intake.c',
  'orders.c',
  'processes.c',
  'shell.c',
  'spool.c',
  'start.c',
  'supervisor.c',
)
