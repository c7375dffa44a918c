layer_sources += files(
  'gzip.c',
  'http.c',
  'http_pool.c',
  'link.c',
)
