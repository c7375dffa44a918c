e2bctl(1)

# NAME

e2bctl - run commands in a mounted sandbox, and look after the mount

# SYNOPSIS

*e2bctl* [*-m* _MOUNTPOINT_] _COMMAND_ [_ARGUMENT_...]

# DESCRIPTION

*e2bctl* works through the files of an *e2bfs*(1) mount, so a script can do all
that it does. *build*, *templates* and the *COMMANDS FOR AN ACCOUNT* need no mount.

*-m*, *--mount* _MOUNTPOINT_
	The mount to use. Without it, that of the working directory, or else your
	only one.

*-h*, *--help*; *-V*, *--version*
	Print the usage or the version.

# COMMANDS

## run [OPTION...] COMMAND...

Joins its words with spaces, as *ssh*(1) does, and runs them in the sandbox: in the
directory that matches the working directory, or else in the home. It passes
standard input, both outputs, Ctrl-C and the exit code.

*-t*, *--terminal*
	Give it a terminal, which works as that of *shell* does.

*-e*, *--env* _KEY_[=_VALUE_]
	Set a variable; without _VALUE_, to its value here. It may be given many times.

*--cwd* _DIR_
	Run it in that directory of the sandbox. A relative one starts at the matching
	directory. An absolute path through the mount means what it leads to.

*-x*, *--exact*
	Do not join the words: the first is a program, and the others are its
	arguments.

*-d*, *--detach* _NAME_
	Start the command as the job _commands/NAME_, print its path, and leave it
	running.

## shell [OPTION...] [NAME]

Opens a login shell on a terminal in the sandbox, in the matching directory. It
outlasts a cut of the link with no key or output lost. After Enter, *~.* leaves,
even if the link is dead, and *~~* types a tilde. While the sandbox is paused or the
link is down, keys wait, and a line says so.

Leaving ends a shell that has no _NAME_. One with a name goes on, and the same
command joins it again, from any mount, and shows its recent output.

*-e*, *--env* _KEY_[=_VALUE_]; *--cwd* _DIR_
	As for *run*. They apply only to a new shell.

## jobs

Lists the sandbox's commands and the mount's cells, with the first line of each
that runs and the error of each that failed. A cell's name is _code/NAME_.

## logs [--follow] NAME

Prints a job's standard output and standard error.

*-f*, *--follow*
	Go on until the job ends.

## signal NAME [SIGNAL]

Sends a signal, by name or number, to all of a job's processes. Default: TERM.

## code [OPTION...] [FILE]

Runs _FILE_, or standard input, as a cell of the sandbox's code interpreter. Results
that are text are printed; others stay in the job, and their paths are printed.

*-l*, *--language* _NAME_
	The cell's language. Default: that of an extension such as _.js_, else Python.

*-c*, *--context* _NAME_
	A context, which keeps its variables from cell to cell. It is made on first
	use.

*-d*, *--detach* _NAME_
	Start the cell as the job _code/NAME_, and leave it running.

## forward [LOCAL:]PORT...

Listens at 127.0.0.1 on each _LOCAL_ port, and joins every connection to that _PORT_
on the sandbox's loopback, until Ctrl-C or the end of the mount. _LOCAL_ is _PORT_
unless it is given, and 0 picks a free one. Connections survive a cut of the link.
Nothing is made public, but every user of this machine can connect.

## batch [--raw-links] COMMAND...

Runs a local command, such as *rsync*(1), with *writeback* for it and its
descendants alone, and then waits for every change. Many small files go far faster,
and exit status 0 still means that all of them arrived. Each change that failed is
named. The status is the command's own, unless that is 0 and a change failed.

Without *-m*, it applies to each of your mounts that an argument or the working
directory leads into, or else to your only one. On a terminal, the last line shows
the progress.

*--raw-links*
	Give the command the targets of symbolic links as they are in the sandbox, so
	that *git commit* and *cp -a* record them truly. An absolute link then leads
	to a file of this machine, so use it only with a tree that you trust, or a
	command that follows no link.

## watch [--json] PATH

Prints a line for each change in the sandbox at or below _PATH_, a local path
through a mount, whoever made it. A line has *create*, *write*, *attrib*, *remove*
or *rename*, and a path that begins with _PATH_. What is moved in is created, and
what is moved out is removed. Writes that follow each other closely make one line.
Network filesystems, _/proc_ and _/sys_ below _PATH_ are left out.

It misses and repeats nothing across a cut of the link, and waits through a pause,
but does not keep the sandbox running. If changes are lost, because too many came
at once, the link was out for over 30 seconds or two directories were exchanged, it
prints *overflow* and goes on. While it runs, the mount is in use.

When the directory, or one above it, is removed or moved, it prints *remove* for
_PATH_ and ends, even if another takes its place. A file is watched by its name,
until the same happens to its directory.

*--json*
	Print an object on each line, with _event_, _path_, _directory_ (true or
	false), and for a rename _from_.

## build [OPTION...] NAME DIR

Builds the template _NAME_ from a Dockerfile and the context _DIR_, and prints the
log, which begins with the files and settings that were used. _DIR/e2b.toml_ gives
the defaults for the Dockerfile, the size, and the start and ready commands. It
needs an API key; see *e2bfs*(1).

*-f*, *--dockerfile* _FILE_
	An absolute path, or one from _DIR_. Default: the one that _e2b.toml_ names,
	else _e2b.Dockerfile_, else _Dockerfile_.

*--config* _FILE_|*none*
	Read another _e2b.toml_, by an absolute path or one from _DIR_; or read none.

*--build-arg* _NAME_[=_VALUE_]
	A value for an ARG; without _VALUE_, that of the environment. It may be given
	many times. The value becomes part of the build's steps, so it is no place for
	a secret.

*--target* _STAGE_
	The stage to build. Default: the last.

*--registry-auth* _FILE_
	Credentials for a private base image: Docker's _config.json_, the key of a
	Google service account, or lines that set the *E2BFS_REGISTRY* variables of
	*e2bfs*(1). Default: those variables, from the environment.

*--cpus* _COUNT_, *--memory-mb* _MEBIBYTES_
	The size of the template's sandboxes.

*--start-cmd* _COMMAND_, *--ready-cmd* _COMMAND_
	What runs in each sandbox from its start, and what tells that it is ready.

*--tags* _TAG_,...
	Tags for this build.

*--no-cache*
	Build every step anew.

*--dry-run*
	Print the steps, with the files and sizes of each COPY, and send nothing. It
	needs no key.

*--outage* _SECONDS_
	How long to go on without progress. Default: 300.

## templates [--json] | delete NAME...

Lists the team's templates, or deletes those given by name or ID. _NAME_:_TAG_
takes away only that tag. A failure to delete one does not stop the others. It
needs an API key.

*--json*
	Print an array with all that the server says of each.

## status [--watch]

Shows the sandbox and when it ends, the link, each transfer with its rate and time
left, the jobs, and the latest errors. It says when *batch* would be faster, and when
symbolic links have been rewritten. It never waits for the network. Scripts
should read _status.json_.

*-w*, *--watch*
	Show it again twice a second, until Ctrl-C or the end of the mount.

## cancel PATH...

Cancels the transfers of a file, or of all below a directory. The program that was
copying gets ECANCELED, and a file that was being replaced keeps its old content.
_PATH_ is a local path through the mount, a path as *status* shows it, or, in a
mount of one sandbox, an absolute path in the sandbox. No link but _home_ is
followed, so that it works while the sandbox does not answer.

## unmount [--force]

Waits for every change, names those that failed, and unmounts. If any failed, the
exit status is 1. It refuses while the mount is in use, or while changes still wait
after an outage. It also clears a mount whose *e2bfs* has died. Commands go on
running in the sandbox, unless that is a local one.

*-f*, *--force*
	Unmount now, even if the mount is in use or the sandbox does not answer.
	Waiting changes get two seconds, and the exit status is 1 if there were any.

# COMMANDS FOR AN ACCOUNT

These need an API key (see *e2bfs*(1)), but no mount and no FUSE. They take the
sandboxes with the given IDs, or those that have all of the given metadata, or
else the mount's. In a mount of *account*, that is the one around the working
directory. Where one of your mounts has the sandbox, *pause*, *resume*, *kill* and
*url* go through it, and need no key. A read-only mount takes only *url*.

## list [--json] [KEY=VALUE...]

Shows each sandbox's ID, state, template, the age and time left of its run, and
its metadata.

*--json*
	Print an array of objects like _info.json_.

## pause [ID... | KEY=VALUE...]

Delivers the changes that wait in your mounts, and pauses. A pause that has been
sent is waited for, even after Ctrl-C.

## resume [--timeout SECONDS] [ID... | KEY=VALUE...]

*-t*, *--timeout* _SECONDS_
	Run for that long at least. Default: the mount's *timeout*, or else 300.

## kill [--yes] [ID... | KEY=VALUE...]

Ends sandboxes, running or paused. Their files are lost. If there are several and
the input is a terminal, it asks first.

*-y*, *--yes*
	Do not ask.

## snapshot [OPTION...] [ID]

Saves a running sandbox's files and processes, and prints the ID for
*e2bfs new:*_SNAPSHOT_. Waiting changes are delivered first, and the sandbox
carries on afterwards. The request is never sent twice, and is waited for even
after Ctrl-C.

*-n*, *--name* _NAME_
	Name it, as a template is. A name that is in use then means the new one.

*--disk-only*
	Keep no processes.

*-l*, *--list*
	Print the snapshots of the team, or of _ID_, and make none.

## fork [OPTION...] [ID]

Like *snapshot*, but starts the copies at once, and prints their IDs. If only some
start, the exit status is 1.

*-c*, *--count* _N_
	How many, up to 100. Default: 1.

*-t*, *--timeout* _SECONDS_
	For how long they run. Default: 300.

## metrics [--all] [--json] [ID... | KEY=VALUE...]

Shows the latest sample of each sandbox's use of processors, memory and disk.

*-a*, *--all*
	Show every sample.

*--json*
	Print an array of objects, with sizes in bytes.

## url PORT [ID]

Prints the public address of a port, and says on standard error whether it is open
to anyone.

# EXIT STATUS

0 for success, 1 for a failure and 2 for a bad command line. *run*, *shell*, *code*
and *batch* give the status of what they ran: 128+N after signal N, and 125 if a job
could not run.

# EXAMPLES

```
e2bctl batch rsync -a project/ mnt/home/project/
cd mnt/home/project && e2bctl run make test
e2bctl run --detach train python train.py
e2bctl logs -f train
e2bctl shell work
e2bctl forward 3000 15432:5432
e2bctl watch mnt/home/project
e2bctl status --watch
```

# SEE ALSO

*e2bfs*(1), *e2bfs-sandbox*(1)
