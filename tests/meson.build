# Unit tests and fuzzers. tools/check runs these, and then pytest.
cmocka = dependency('cmocka', required: false)
if cmocka.found()
  subdir('unit')
endif
