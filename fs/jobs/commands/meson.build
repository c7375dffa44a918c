layer_sources += files(
  'command_feed.c',
  'command_follower.c',
  'command_foreign.c',
  'command_stdin.c',
  'command_survey.c',
  'commands.c',
)
