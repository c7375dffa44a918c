# Each name is a libFuzzer target, fuzz_NAME.c, with the words of its format in NAME.dict if that
# helps. As a test it makes a short, seeded run; run the program itself for a long one.
fuzzers = [
  'build_settings',
  'cell_output',
  'commands',
  'dockerfile',
  'dockerignore',
  'e2b_toml',
  'env_file',
  'envd_reply',
  'file_engine',
  'guest_replies',
  'guest_requests',
  'link_target',
]

# Functions that a target replaces with its own.
replaced = {
  'envd_reply': ['-Wl,--wrap=retry_perform,--wrap=retry_again'],
  'file_engine': ['-Wl,--wrap=call_sleep,--wrap=cache_directory,--wrap=log_message'],
  'guest_replies': ['-Wl,--wrap=start_guest,--wrap=workers_run'],
}

# Other sources that a target needs.
fuzzed_parts = {
  'file_engine': files('liar.c'),
  'guest_requests': files(
    '../../fs/guest/deflate.c',
    '../../fs/guest/errand.c',
    '../../fs/guest/huffman.c',
    '../../fs/guest/outbox.c',
    '../../fs/guest/packing.c',
    '../../fs/guest/premises.c',
    '../../fs/guest/roll.c',
    '../../fs/guest/stream.c',
  ),
}

# Each run of these is a long story.
own_arguments = {'file_engine': ['-runs=100']}

foreach name : fuzzers
  dictionary = meson.current_source_dir() / name + '.dict'
  test(
    name,
    executable(
      'fuzz_' + name,
      'fuzz_@0@.c'.format(name),
      fuzzed_parts.get(name, []),
      dependencies: layers_dep,
      link_args: ['-fsanitize=fuzzer'] + replaced.get(name, []),
    ),
    args: ['-seed=1', '-runs=20000', '-max_len=512', '-timeout=20']
    + own_arguments.get(name, [])
    + (import('fs').exists(dictionary) ? ['-dict=' + dictionary] : []),
    suite: 'fuzz',
    timeout: 120,
  )
endforeach
