linksim = executable(
  'e2bfs-linksim',
  files('connection.c', 'control.c', 'flow.c', 'http.c', 'main.c'),
  dependencies: json,
)
