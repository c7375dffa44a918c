layer_sources += files(
  'http.c',
  'http_pool.c',
  'link.c',
)
