# Programs beside the filesystem itself.
