#compdef e2bfs

_e2bfs_options() {
	_values -s , option \
		'user[whose permissions apply]:user in the sandbox:(user root)' \
		'writeback[do not wait for each change]' \
		'compress[compress what gets there sooner that way]:when:(auto never)' \
		'delta[send only what changed in a replaced file]:when:(auto never)' \
		'cache_timeout[how soon changes in the sandbox show]:seconds:' \
		'memory[all data buffers together]:size:' \
		'log_cache[local disk for the output of jobs]:size:' \
		'no_events[have the sandbox push no changes]' \
		'local_locks[keep flock and fcntl locks within the mount]' \
		'exclusive[decide every O_EXCL create in the sandbox at once]' \
		'outage[how long calls wait with no progress]:seconds:(forever)' \
		'keepalive[when to extend the life of the sandbox]:policy:(busy always never)' \
		'timeout[how far ahead to extend it]:seconds:' \
		'wake[let a call resume a paused sandbox]' \
		'(no_rollover)rollover[pause and resume at the cap on one run]' \
		'(rollover)no_rollover[let the cap on one run end the sandbox]' \
		'*metadata[label the new sandbox]:KEY=VALUE:' \
		'*env_file[variables for the new sandbox]:file:_files' \
		'no_internet[let the new sandbox reach no other machine]' \
		'private[close the public addresses of the new sandbox]' \
		'auto_resume[let any request resume the new sandbox]' \
		'*volume[mount a volume in the new sandbox]:NAME\:PATH:' \
		'code_url[where the code interpreter is]:URL:_urls' \
		'network[give a local sandbox the network of this machine]' \
		'raw_symlinks[let links lead out of the mount]' \
		'log[log there, not to syslog]:file:_files' \
		'ro[mount read-only]' \
		'noexec[run no program from the mount]' \
		'allow_other[open files/ to other users]' \
		'allow_root[open files/ to root]' \
		'auto_unmount[unmount if e2bfs dies]'
}

_e2bfs_source() {
	if compset -P local:; then
		_directories
	else
		_alternative 'sources:source:(account local new)'
	fi
}

_arguments -s \
	'*-o+[mount options]:option:_e2bfs_options' \
	'(-f --foreground)'{-f,--foreground}'[stay in the foreground]' \
	'(-d --debug)'{-d,--debug}'[stay in the foreground, and log every request]' \
	'(- :)'{-h,--help}'[print the usage]' \
	'(- :)'{-V,--version}'[print the version]' \
	':source:_e2bfs_source' \
	':mount point:_directories'
