e2bfs(1)

# NAME

e2bfs - mount an E2B sandbox

# SYNOPSIS

*e2bfs* [*-f*] [*-d*] [*-o* _OPTION_,...] _SOURCE_ _MOUNTPOINT_

# DESCRIPTION

*e2bfs* shows a sandbox as a directory: its files, and its commands, code cells
and template builds as jobs whose output can be followed. It uploads one small
program to a temporary directory of the sandbox, and runs it while the mount is in
use. *e2bfs* returns once the mount works, or fails with one sentence
that names the cause and the fix.

Unmount with *e2bctl unmount*, which waits for changes and reports those that
failed. *fusermount3 -u* and the signals INT, TERM and HUP also end a mount, but
can report only to the log. Unmounting never kills an E2B sandbox. If an *e2bfs* of
yours has died on _MOUNTPOINT_, its mount is cleared first.

*e2bfs* has been run against envd and against stand-ins for E2B's control plane,
but not against the hosted service.

# SOURCES

*local*, *local:*_DIR_
	A sandbox on this machine, *e2bfs-sandbox*(1), which starts and ends with
	the mount. It needs no account. Its home is _DIR_, or else
	_$XDG_STATE_HOME/e2bfs/local_. Neither that directory nor the mount point
	may hold the other.

*new*, *new:*_TEMPLATE_, *new:*_SNAPSHOT_
	A new sandbox, whose ID is printed. It pauses when its time ends, so that
	nothing is lost. The default template is *base*. _SNAPSHOT_ is what
	*e2bctl snapshot* printed. See *OPTIONS FOR NEW*.

_SANDBOX_ID_
	That sandbox of the account. It is resumed if it is paused.

*account*, *account:*_KEY_*=*_VALUE_
	Every sandbox of the account, or those with that metadata, each as
	_sandboxes/ID/_. Without *wake*, browsing never resumes one.

*http://*..., *https://*...
	An envd, with no control plane. Its token is in *E2BFS_TOKEN*.

# FLAGS

*-o* _OPTION_,...
	See *OPTIONS*. It may be repeated. A backslash or double quotes protect a
	comma in a value.

*-f*, *--foreground*
	Stay in the foreground, and log to standard error.

*-d*, *--debug*
	The same, and log every request from the kernel and every retry.

*-h*, *--help*; *-V*, *--version*
	Print the usage or the version.

# OPTIONS

A _SIZE_ is in bytes, or ends in K, M, G or T, which are powers of 1024.

*user=*_NAME_
	The user in the sandbox whose permissions apply, and who runs jobs. That
	user's files show as yours. Default: the template's user.

*writeback*
	Let calls return before their change is in the sandbox, which is far
	faster for many small files. Changes arrive in order. *fsync*(2), *sync*
	_MOUNTPOINT_ and *e2bctl unmount* wait for them, and report any failure
	since the last report. *e2bctl batch* gives the same to one command alone.

*no_events*
	Have the sandbox push no changes, which leaves its inotify watches to its own
	programs. Changes then show within *cache_timeout*, and local watchers hear none.

*local_locks*
	Keep *flock*(2) and *fcntl*(2) locks within the mount, where they cost no round
	trip. Without it they hold against the sandbox and other mounts too.

*exclusive*
	Have the sandbox decide every *O_EXCL* create before *open*(2) returns, at a round
	trip each. Without it, that is done only for names that look like locks, such
	as _index.lock_.

*cache_timeout=*_SECONDS_
	How soon a change made in the sandbox shows at the latest. While the mount is
	in use, most show at once, and so does the work of a job of this mount when the
	job ends. Default: 1.

*memory=*_SIZE_
	All data buffers of the mount together; 8M at least. Default: 64M.

*compress=auto*|*never*
	Whether file content, listings, the output of commands and what ports carry
	may be compressed on their way. With *auto*, each part is if that gets it
	there sooner on the present link. The length of an encrypted part then says
	something of its content. Default: *auto*.

*delta=auto*|*never*
	Whether new content of over 1 MiB may take its unchanged pieces from the
	file that it replaces, so that they are not sent. That also works through a
	temporary name in the same directory, as *rsync*(1) and editors use.
	Default: *auto*.

*log_cache=*_SIZE_
	Local disk for the output and results of jobs; 1M at least. Past it, a
	command's old output is fetched again when it is read, and a cell fails.
	Default: 1G.

*outage=*_SECONDS_|*forever*
	How long calls wait with no progress. They then fail with EHOSTUNREACH, and
	later ones fail at once until the link is back. Default: 300.

*keepalive=busy*|*always*|*never*
	When to extend the sandbox's life. Busy means a transfer, a running job of
	this mount, or a call in the last five minutes. Default: *busy*.

*timeout=*_SECONDS_
	How far ahead to extend it. A longer time set by someone else stays. Set it
	long before you close the laptop. Default: 300.

*wake*
	Let a call in _files/_, _commands/_, _code/_ or _ports/_ resume a paused sandbox
	and wait for it, unless the pause was written to _state_. Use it with an editor.
	Each resume is billed, and an indexer or a shell prompt makes calls too.

*rollover*, *no_rollover*
	Whether to pause and resume a sandbox that is being kept alive just before
	the plan's limit on one run ends it. Transfers and commands carry on, but
	other clients' streams are cut. Default: only if *new* made the sandbox.

*code_url=*_URL_
	Where the code interpreter is. Default: the sandbox's port 49999.

*network*
	Give the commands of a *local* sandbox this machine's network, its loopback
	services included. Without it they have none. Other sources ignore it.

*raw_symlinks*
	Show the targets of links as they are. Without it, a target that could leave
	_files/_ is rewritten to stay inside. With it, the sandbox can lead your
	programs to any of your files.

*log=*_FILE_
	Append the log to _FILE_. Default: syslog, or standard error with *-f*.

*allow_other*, *allow_root*
	Open _files/_ and _home_ to other users, or to root. All else stays yours
	alone, even from root. Users other than root need *user_allow_other* in
	_/etc/fuse.conf_.

*ro*, *rw*, *exec*, *noexec*, *atime*, *noatime*, *sync*, *async*, *dirsync*, *auto_unmount*, *context=*
	As for any FUSE mount; see *mount.fuse3*(8). With *ro*, jobs cannot be
	started either. With fuse3 3.14.0, *auto_unmount* has no effect on an ordinary
	user's private mount; mounting again, or *e2bctl unmount*, clears that after a
	crash.

Mounts are always *nosuid,nodev*, and with *allow_other* or *allow_root* also
*default_permissions*. Options meant for *mount*(8) or systemd, such as *noauto*,
*nofail*, *\_netdev* and *x-*..., are accepted and ignored.

# OPTIONS FOR NEW

Any other source refuses these.

*metadata=*_KEY_*=*_VALUE_
	Label the sandbox, for *account:* and *e2bctl list*. It may be repeated.

*env_file=*_FILE_
	Give its commands the variables in _FILE_, which has _KEY_*=*_VALUE_ lines as
	a _.env_ file does, and 1 MiB at most. It may be repeated.

*no_internet*
	Let it reach no other machine.

*private*, *private_ports*
	Close the public addresses of its ports to all who lack its traffic token.
	With *mount*(8) and in _/etc/fstab_, use the second word: the first is not
	passed on.

*auto_resume*
	Let a request from any client resume it.

*volume=*_NAME_*:*_PATH_
	Mount that volume of the team at _PATH_ in it. It may be repeated.

# THE TREE

_files/_
	The sandbox's root directory.

_home_
	A link to the user's home in _files/_.

_commands/NAME/_
	A job that runs _cmd_, a bash script. Optional inputs are _cwd_, _env_,
	_stdin_ and _terminal_. Its logs are _stdout_ and _stderr_. With _COLUMNS ROWS_
	in _terminal_ it gets a terminal, which writing that again resizes. Commands
	that others started appear as _pid-N_.

_code/NAME/_
	A job that runs _source_ in the code interpreter. Optional inputs are
	_language_ and _context_. Its logs are _stdout_ and _stderr_, and
	_results/_ has what it displayed.

_ports/N_
	Not listed. Each open is a TCP connection to that port on the sandbox's
	loopback, and *ftruncate*(2) ends its sending side. See also *e2bctl forward*.

_templates/NAME/_
	A job that builds _context_, a directory or a link to a local one, when
	_build_ is written. It gives _log_, _template_id_ and _build_id_.
	_templates/_ is there only with an API key.

_state_
	*running*, *paused* or *gone*. For a sandbox of an account, write *pause*,
	*resume* or *kill*. Any other is *gone* while its link is down.

_info.json_
	For a sandbox of an account: its template, metadata, size, start and end.
	Reading it asks the API alone, and wakes nothing.

_status.json_
	The sandbox, the link, transfers, jobs, counters and recent errors. It never
	waits for the network.

_cancel_
	Write a path, such as _files/data/big.bin_, to cancel the transfers at or
	below it. The write fails with ENOENT if there is none.

_sync_
	Not listed. Reading it waits for all changes, and gives a line for each that
	failed.

_batch_
	Not listed. While a process holds it open, that process and its descendants
	have *writeback*.

_batch.raw_links_
	Not listed. Like _batch_, and they have *raw_symlinks* too.

_watch_
	Not listed. Open it to read and write, and write an absolute path in the
	sandbox. Reading then gives the lines of *e2bctl watch --json*, with the
	sandbox's paths.

# JOBS

*mkdir* makes a job. Write its inputs, and last its trigger: _cmd_, _source_ or
_build_. The job starts when the trigger is closed. Writing the trigger of an ended
job runs it again, and *rm -r* deletes it. Every job has:

_status_
	*new*, *running*, *exited*, or *failed* if it could not run or its end is
	unknown.

_exit_code_
	Empty until the end. 128+N after signal N, and 125 with *failed*.

_error_
	Why it failed, or a cell's exception.

_signal_
	Write *INT*, *TERM*, *KILL* or a number.

_wait_, _stdout.follow_, _stderr.follow_, _log.follow_
	Not listed. Reading _wait_ blocks until the end and gives the exit code. The
	others give the log from its start, and end with the job. Such a read ends
	with EINTR on INT, TERM, HUP or QUIT; Ctrl-Z takes effect only when it
	returns.

# MOUNT AND FSTAB

*mount -t fuse.e2bfs* _SOURCE_ _MOUNTPOINT_ runs *e2bfs* through
*mount.fuse3*(8), so *e2bfs* must be installed in _/usr/bin_ or _/usr/local/bin_.
Here is a line for _/etc/fstab_:

```
account /mnt/e2b fuse.e2bfs noauto,_netdev,setuid=me 0 0
```

With *setuid=*, root mounts as that local user. *user=* names the user in the
sandbox, whereas a bare *user* lets anyone mount the line. No option takes a
secret: the key comes from _$HOME/.e2b/config.json_, or from the environment, such
as a systemd mount unit's *EnvironmentFile=*.

# ENVIRONMENT

*E2B_API_KEY*
	The account's key. Without it, that of _~/.e2b/config.json_, which
	*e2b auth login* writes.

*E2B_DOMAIN*, *E2B_API_URL*, *E2B_SANDBOX_URL*, *E2B_DEBUG*
	Where the servers are, as for E2B's own tools.

*E2BFS_TOKEN*
	The access token for a _SOURCE_ that is a URL.

*E2BFS_REGISTRY_USERNAME*, *E2BFS_REGISTRY_PASSWORD*
	The login with which E2B pulls a template's private base image.

*E2BFS_REGISTRY_AWS_ACCESS_KEY_ID*, *E2BFS_REGISTRY_AWS_SECRET_ACCESS_KEY*
	The same, for an image in Amazon's ECR.

*E2BFS_REGISTRY*
	The host that those are for. Without it, they are used for any base image.

*XDG_STATE_HOME*, *XDG_CACHE_HOME*
	Under _e2bfs/_ in the first are the home of *local* and template contexts
	that were copied in. The second holds the output of jobs while mounted.

*https_proxy*, *http_proxy*, *no_proxy*, *SSL_CERT_FILE*, *SSL_CERT_DIR*, *CURL_CA_BUNDLE*
	As for *curl*(1). Certificates are always verified.

# EXIT STATUS

0 once the mount works, or with *-f* once it has ended. 1 if it could not be
mounted. 2 for a bad command line.

# EXAMPLES

Copy a file into a local sandbox, and follow a command there:

```
mkdir mnt && e2bfs local mnt
cp data.csv mnt/home/
mkdir mnt/commands/count
echo 'wc -l data.csv' >mnt/commands/count/cmd
cat mnt/commands/count/stdout.follow
e2bctl -m mnt unmount
```

# SEE ALSO

*e2bctl*(1), *e2bfs-sandbox*(1), *fusermount3*(1), *mount.fuse3*(8), and the manual
in _share/doc/e2bfs_.
