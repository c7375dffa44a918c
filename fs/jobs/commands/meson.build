layer_sources += files(
  'command_feed.c',
  'command_follower.c',
  'command_foreign.c',
  'command_keyboard.c',
  'command_listener.c',
  'command_requests.c',
  'command_start.c',
  'command_stdin.c',
  'command_survey.c',
  'commands.c',
)
