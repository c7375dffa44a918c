e2bfs-sandbox(1)

# NAME

e2bfs-sandbox - run a sandbox on this machine, with E2B's API

# SYNOPSIS

*e2bfs-sandbox* *--home* _DIR_ [*--port* _PORT_] [_OPTION_...]

# DESCRIPTION

*e2bfs-sandbox* serves E2B's file, process and interpreter APIs on 127.0.0.1, so
that *e2bfs*(1) and E2B's SDKs can be used with no account. *e2bfs local* starts and
stops one by itself. It stays in the foreground, and prints *listening on* _URL_
once it is ready. INT and TERM end it and every process inside.

It runs under *bwrap*(1). Commands see this machine's programs, read-only, _DIR_ as
_/home/user_, a private _/tmp_ and _/var/tmp_, and none of your other files or
variables. They share your kernel and have no limits on resources, so do not give
it code that you believe to be hostile.

# OPTIONS

*--home* _DIR_
	The directory that appears as _/home/user_. It must exist.

*--port* _PORT_
	The port to listen on; 0 picks a free one. Default: 49983.

*--scratch* _DIR_
	Keep _/tmp_, _/var/tmp_ and _/root_ in _DIR_, and leave them there at exit.

*--network*
	Let commands use this machine's network, its loopback services included.

*--exit-with-stdin*
	End when standard input does.

*--tools busybox*
	Offer only bash and busybox, like an Alpine template.

*--dialect dormice*
	Have the restrictions of Dormice, a self-hosted server, in place of envd's.

*--dialect envd-0.4*
	Behave as envd 0.4.0, which templates built in late 2025 have.

*--noexec* _PLACE_
	Run no program from _PLACE_: one of _/home/user_, _/root_, _/tmp_, _/var/tmp_ and
	_/dev/shm_. It may be repeated.

*-h*, *--help*; *-V*, *--version*
	Print the usage or the version.

# ENVIRONMENT

*E2BFS_TOKEN*
	Required. Clients must send it in the *X-Access-Token* header.

# EXIT STATUS

0 when it was told to end, 1 if it could not start, and 2 for a bad option or token.

# SEE ALSO

*e2bfs*(1), *e2bctl*(1), and _local-sandbox.md_ in _share/doc/e2bfs_.
