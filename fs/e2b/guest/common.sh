# shellcheck shell=bash
# Comes before every script. Scripts must work with GNU tools and with busybox alone.
# When these files are embedded, their indentation and comment lines are left out.

# Failures are told apart by their wording, so it must not depend on the sandbox's settings.
export LC_ALL=C
unset -v POSIXLY_CORRECT TAR_OPTIONS CDPATH GLOBIGNORE IFS
set +aefuC
trap - EXIT
umask 077

# complain SUBJECT STRERROR: fails as a tool would.
complain() {
	printf '%s: %s\n' "$1" "$2" >&2
	return 1
}

exists() {
	[[ -e $1 || -L $1 ]]
}

# make_spool DIRECTORY: makes sure that it is there, and that nobody else has planted it.
make_spool() {
	[[ -d $1 ]] || mkdir -p "$1" || return
	[[ -O $1 && ! -L $1 && -O ${1%/*} && ! -L ${1%/*} ]] || complain "$1" 'Permission denied'
}
