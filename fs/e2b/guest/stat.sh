# shellcheck shell=bash
# File status, in the records that status.c reads. `gnu` is 1 if the guest has GNU tools.

gnu_fields='%d,%y%m,%D,%i,%n,%U,%G,%s,%b,%A@,%T@,%C@'
portable_fields='x%f,%d,%i,%h,%u,%g,%s,%b,%X %x,%Y %y,%Z %z'

use_tools() {
	gnu=$1
}

# describe PATH...: a record for each one that exists.
describe() {
	if ((gnu)); then
		find "$@" -maxdepth 0 -printf "$gnu_fields,,./-/=%l\\0"
	else
		stat -c "0,$portable_fields,,./-/" "$@"
	fi
}

# list_directories DEPTH LIMIT DIRECTORY...: each directory and what is below it, parents first,
# up to LIMIT records. Only the first directory must exist.
list_directories() {
	local depth=$1 limit=$2
	shift 2
	exists "$1" || { describe "$1"; return 1; }
	((gnu)) || { list_portably "$limit" "$1"; return; }

	find "$@" -maxdepth "$depth" -xdev -ignore_readdir_race \
		-type d \( ! -readable -o ! -executable \) \
		-printf "$gnu_fields,closed,./%f/=\\0" -prune -o \
		-printf "$gnu_fields,,./%f/=%l\\0" 2>/dev/null | head -z -n "$limit"
	# 1 is for an entry that went away, 141 for the limit.
	[[ ${PIPESTATUS[*]} =~ ^(0|1|141)\ 0$ ]] || complain "$1" 'Input/output error'
}

list_portably() {
	if [[ -L $2 || ! -d $2 ]]; then
		describe "$2"
	elif [[ -r $2 ]] && cd "$2" 2>/dev/null; then
		shopt -s dotglob nullglob
		local names=(./*)
		describe . || return
		((${#names[@]})) || return 0
		printf '%s\0' "${names[@]:0:$1-1}" |
			xargs -0 stat -c "1,$portable_fields,,%n/" 2>/dev/null
		(($? == 0 || $? == 123)) || complain "$2" 'Input/output error'
	else
		stat -c "0,$portable_fields,closed,./-/" "$2"
	fi
}
