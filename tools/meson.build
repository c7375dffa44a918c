# Programs beside the filesystem itself.
subdir('completion')
subdir('e2bctl')
subdir('linksim')
subdir('sandbox')
