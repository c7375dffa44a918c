# Programs beside the filesystem itself.
subdir('e2bctl')
subdir('linksim')
subdir('sandbox')
