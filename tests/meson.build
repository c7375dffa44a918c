# Unit tests and fuzzers. tools/check runs these, and then pytest.
