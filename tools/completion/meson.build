foreach program : ['e2bctl', 'e2bfs']
  install_data(
    program + '.bash',
    rename: program,
    install_dir: get_option('datadir') / 'bash-completion/completions',
  )
  install_data(
    program + '.zsh',
    rename: '_' + program,
    install_dir: get_option('datadir') / get_option('zsh_functions'),
  )
endforeach
