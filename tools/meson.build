# Programs beside the filesystem itself.
subdir('linksim')
