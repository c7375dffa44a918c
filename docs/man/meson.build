scdoc = find_program('scdoc', required: false)

if scdoc.found()
  foreach page : ['e2bctl.1', 'e2bfs-sandbox.1', 'e2bfs.1']
    custom_target(
      input: page + '.scd',
      output: page,
      command: scdoc,
      feed: true,
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man1',
    )
  endforeach
endif
