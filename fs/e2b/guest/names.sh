# shellcheck shell=bash disable=SC2154
# Steps that change names and attributes. See batch.sh for `redo`, `parts` and `control`.

is_directory() {
	[[ -d $1 && ! -L $1 ]]
}

# set_attributes PATH OWNER MODE ATIME MTIME: an empty value is left alone. A time is `now`, or
# seconds. The owner comes first, since changing it clears setuid.
set_attributes() {
	[[ -z $2 ]] || chown -h "$2" "$1" || return
	[[ -z $3 ]] || chmod "$3" "$1" || return
	if [[ $4 == "$5" ]]; then
		set_time "$1" "$5"
	else
		set_time "$1" "$4" -a && set_time "$1" "$5" -m
	fi
}

set_time() {
	local path=$1 time=$2
	shift 2
	[[ $time ]] || return 0
	exists "$path" || complain "$path" 'No such file or directory' || return
	((gnu)) || time=${time%.*}
	[[ $time == now ]] || set -- "$@" -d "@$time"
	touch -c -h "$@" "$path"
}

# make_node PATH OWNER MODE ATIME MTIME KIND [ARGUMENT...]: only a symlink takes MTIME.
make_node() {
	local path=$1 owner=$2 mode=$3 kind=$6 mtime=
	[[ $kind == symlink ]] && mode='' mtime=$5
	shift 6
	if exists "$path"; then
		((redo)) || complain "$path" 'File exists' || return
	else
		case $kind in
		directory) mkdir -m "$mode" "$path" && mode= ;;
		symlink) ln -sT -- "$1" "$path" ;;
		file) dd if=/dev/null of="$path" conv=notrunc status=none ;;
		socket) make_socket "$path" "$1" ;;
		*) mknod "$path" "$kind" "$@" ;;
		esac || return
	fi
	set_attributes "$path" "$owner" "$mode" '' "$mtime"
}

# make_socket PATH SHORT_NAME: no standard tool can, and an address holds only 108 bytes.
make_socket() {
	cd "${1%/*}/" || return
	if type perl &>/dev/null; then
		# shellcheck disable=SC2016
		perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0) && bind(S, pack_sockaddr_un(shift))
		or die "bind: $!\n"' "$2" || return
	elif type socat &>/dev/null; then
		socat -u /dev/null "UNIX-SENDTO:$2,bind=$2,unlink-close=0" || return
	else
		complain "$1" 'Operation not permitted' || return
	fi
	move "$2" "$1"
}

# make_for_append PATH OWNER MODE ATIME MTIME: a file that came meanwhile is as good as a new one.
make_for_append() {
	[[ -f $1 ]] || make_node "$@" file
}

make_link() {
	((redo)) && exists "$2" && return
	link "$1" "$2"
}

remove_file() {
	((redo)) && ! exists "$1" && return
	unlink "$1"
}

remove_directory() {
	((redo)) && ! exists "$1" && return
	rmdir "$1"
}

# move FROM TO: rename(2), whose refusals mv would put in words of its own.
move() {
	if is_directory "$2"; then
		is_directory "$1" || complain "$2" 'Is a directory' || return
		((gnu)) || rmdir "$2" || return
	elif exists "$2"; then
		! is_directory "$1" || complain "$2" 'Not a directory' || return
		# GNU mv will not put a link over its own target, nor busybox a file over a link to
		# a directory.
		if [[ -L $1 && ! -L $2 && $1 -ef $2 ]] || [[ $gnu == 0 && -d $2 ]]; then
			unlink "$2" || return
		fi
	fi
	mv -fT "$1" "$2"
}

# Whether mv -n calls a skip a failure depends on its version.
move_without_replacing() {
	if ! exists "$2"; then
		mv -nT "$1" "$2" && ! exists "$1" && return
		exists "$2" || return 1
	fi
	complain "$2" 'File exists'
}

# note_hidden PATH: tells a later mount what to sweep up if this one dies. It may not fit.
note_hidden() {
	printf %s "$1" 2>/dev/null >"$control/note${1##*/}"
	return 0
}

# rename FROM TO HOW: HOW is `over`, `new`, `hide` if TO is a hidden name, or else a hidden name
# under which the file that is replaced must live on.
rename() {
	((redo)) && ! exists "$1" && exists "$2" && return
	case $3 in
	over) move "$1" "$2" ;;
	new) move_without_replacing "$1" "$2" ;;
	hide) note_hidden "$2" && move "$1" "$2" ;;
	*)
		note_hidden "$3"
		exists "$3" || link "$2" "$3" 2>/dev/null || mv -fT "$2" "$3" 2>/dev/null
		move "$1" "$2" && return
		if exists "$2"; then rm -f "$3"; else mv -fT "$3" "$2"; fi 2>/dev/null
		return 1
		;;
	esac
}

remove_hidden() {
	rm -rf "$1" "$control/note${1##*/}"
}

# sweep_mount ID: removes all that a mount has left.
sweep_mount() {
	local note path
	for note in "${control%/*}/$1"/note.*; do
		[[ -f $note ]] || continue
		IFS= read -r -d '' path <"$note"
		[[ ${path##*/} == ".e2bfs-$1-"* ]] && rm -f "$path"
	done
	rm -rf "${parts%/*}/${1:?}" "${control%/*}/${1:?}"
}

# A file that cannot be opened for reading cannot be synced by name.
sync_path() {
	[[ ! -r $1 ]] || sync "$1"
}
