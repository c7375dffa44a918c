# Unit tests and fuzzers. tools/check runs these, and then pytest.
cmocka = dependency('cmocka', required: false)
if cmocka.found()
  subdir('unit')
endif

if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  subdir('fuzz')
endif
