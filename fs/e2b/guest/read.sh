# shellcheck shell=bash
# Questions that change nothing, other than those about file status.

read_link() {
	readlink -vn "$1"
}

describe_filesystem() {
	stat -f -c '%S %b %f %a %c %d %l' "$1"
}

# read_unsized PATH LIMIT: for files such as those in /proc, which envd takes for empty.
read_unsized() {
	timeout 10 dd if="$1" bs=64k count="$2" iflag=count_bytes,fullblock status=none
	local status=$?
	((status < 124)) || complain "$1" 'Connection timed out' || return
	return "$status"
}

# pack_files LIMIT PATH...: a tar of those that can be read, cut off at LIMIT bytes.
pack_files() {
	local limit=$1 path members=()
	shift
	for path; do
		[[ -f $path && ! -L $path && -r $path ]] && members+=(".$path")
	done
	((${#members[@]})) || return 0
	tar -cf - -C / "${members[@]}" 2>/dev/null | head -c "$limit"
}

# list_mounts CONTROL: the ID of each mount that has used the sandbox, and when it last did.
list_mounts() {
	cd "$1/mounts" 2>/dev/null && stat -c '%Y %n' -- */receipt 2>/dev/null
	return 0
}
