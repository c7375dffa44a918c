# shellcheck shell=bash disable=SC2154
# Steps that change what a file holds. See batch.sh for `redo` and `parts`.

# with_payload PIECES START FUNCTION ARGUMENT...: the function finds its bytes in the file
# `payload`, from `start` on. PIECES names the uploads that make up that file.
with_payload() {
	local pieces piece
	# shellcheck disable=SC2206
	pieces=($1)
	start=$2
	shift 2
	payload=$parts/${pieces[0]}
	for piece in "${pieces[@]}"; do
		[[ -f $parts/$piece ]] || { echo "payload missing, redo $redo"; return 1; }
	done
	if ((${#pieces[@]} > 1)); then
		payload+=.joined
		[[ -f $payload ]] || {
			cat "${pieces[@]/#/$parts/}" >"$payload.$$" && mv -f "$payload.$$" "$payload"
		} || { rm -f "$payload.$$"; return 1; }
	fi
	"$@"
}

stale() {
	complain "$1 was removed or replaced in the sandbox" 'Stale file handle'
}

# in_file PATH INODE FUNCTION ARGUMENT...: runs the function with the path first, if that is still
# the file that was opened (0: any). An open file stays writable whatever its mode becomes.
in_file() {
	local path=$1 inode=$2 function=$3 status
	shift 3
	[[ -f $path && ! -L $path && ($inode == 0 || $(stat -c %i "$path") == "$inode") ]] ||
		stale "$path" || return
	if [[ -w $path || ! -O $path ]]; then
		"$function" "$path" "$@"
	else
		chmod u+w "$path" && "$function" "$path" "$@"
		status=$?
		chmod u-w "$path"
		return "$status"
	fi
}

# copy_bytes FROM OFFSET TO OFFSET LENGTH [OPERAND...]
copy_bytes() {
	dd if="$1" skip="$2" of="$3" seek="$4" count="$5" bs=256k iflag=skip_bytes,count_bytes \
		oflag=seek_bytes conv=notrunc status=none "${@:6}"
}

# splice PATH OFFSET LENGTH [OFFSET LENGTH]...
splice() {
	local path=$1
	shift
	while (($#)); do
		copy_bytes "$payload" "$start" "$path" "$1" "$2" || return
		((start += $2))
		shift 2
	done
}

# append PATH LENGTH
append() {
	((!redo)) || complain "an append to $1 was cut short" 'Input/output error' || return
	dd if="$payload" skip="$start" of="$1" count="$2" bs=4M iflag=skip_bytes,count_bytes \
		oflag=append conv=notrunc status=none
}

resize() {
	truncate -c -s "$2" "$1"
}

# empty PATH OWNER MODE ATIME MTIME: only the file's owner can set its time.
empty() {
	resize "$1" 0 || return
	set_attributes "$@" 2>/dev/null
	return 0
}

# allocate PATH OPTION...
allocate() {
	type fallocate &>/dev/null && { ((gnu)) || (($# == 5)); } ||
		complain "$1" 'Operation not supported' || return
	fallocate "${@:2}" "$1"
}

# copy_range PATH OFFSET SOURCE INODE OFFSET LENGTH [OPERAND]
copy_range() {
	local seen
	seen=$(stat -c '%i %s' "$3") || stale "$3" || return
	[[ $4 == 0 || $4 == "${seen% *}" ]] && ((${seen#* } >= $5 + $6)) || stale "$3" || return
	copy_bytes "$3" "$5" "$1" "$2" "$6" "${@:7}"
}

open_stage() {
	note_hidden "$1"
	dd if=/dev/null of="$1" conv=notrunc status=none
}

# overwrite PATH STAGE OLD_SIZE SIZE: the end goes first, so that a full disk leaves the old bytes.
overwrite() {
	[[ -r $2 ]] || chmod u+r "$2"
	if (($4 > $3)); then
		copy_bytes "$2" "$3" "$1" "$3" $(($4 - $3)) || { resize "$1" "$3" 2>/dev/null; return 1; }
	fi
	copy_bytes "$2" 0 "$1" 0 $(($4 < $3 ? $4 : $3)) || return
	(($4 >= $3)) || resize "$1" "$4" || return
	touch -c -r "$2" "$1" 2>/dev/null
	rm -f "$2"
}

# replace_content STAGE PATH: by a rename, unless the file would then lose its links or its owner.
replace_content() {
	local stage=$1 path=$2
	# shellcheck disable=SC2046
	set -- $(stat -c '%h %u:%g %a %s' "$path" "$stage")
	(($# == 8)) || stale "$path" || return
	if [[ $1 == 1 && $stage != "$parts"/* ]]; then
		{
			[[ $2 == "$6" && $3 == "$7" ]] ||
				{ { [[ $2 == "$6" ]] || chown "$2" "$stage"; } && chmod "$3" "$stage"; }
		} 2>/dev/null && mv -fT "$stage" "$path" 2>/dev/null && return
	fi
	in_file "$path" 0 overwrite "$stage" "$4" "$8"
}

# install STAGE PATH HOW OWNER MODE ATIME MTIME: HOW is `new`, `over` for a rename onto whatever is
# there, or `keep` for new content in an old file.
install() {
	set_attributes "$1" "${@:4}" &&
		if [[ $3 == keep && -f $2 && ! -L $2 ]]; then
			replace_content "$1" "$2"
		elif [[ $3 == over ]] || ((redo)); then
			move "$1" "$2"
		else
			move_without_replacing "$1" "$2"
		fi && return
	rm -f "$1"
	return 1
}

# publish SIZE STAGE PATH HOW OWNER MODE ATIME MTIME
publish() {
	if [[ -f $2 && $(stat -c %s "$2") == "$1" ]]; then
		install "${@:2}"
	else
		[[ $redo == 1 && $(stat -c '%s %Y' "$3") == "$1 ${8%.*}" ]] || stale "the upload of $3"
	fi
}

# unpack DIRECTORY: the payload is a tar, which brings modes and times.
unpack() {
	((gnu)) || umask 0
	# Not -C, in which GNU tar takes a backslash for an escape.
	{
		((start == 0)) || dd bs=1 skip="$start" count=0 status=none
		cd "$1/" && tar -xpof -
	} <"$payload"
}

# put_file STAGE_NAME PATH HOW OWNER MODE ATIME MTIME
put_file() {
	local directory=${2%/*}
	[[ $3 != keep || (-w $directory/ && $2 != /proc/* && $2 != /sys/*) ]] || directory=$parts
	unpack "$directory" || { rm -f "$directory/$1"; return 1; }
	install "$directory/$1" "${@:2}"
}

# put_files STAGE_NAME DIRECTORY HOW NAME...: all or, barring a failure of mv itself, none.
put_files() {
	local stage=$2/$1 directory=$2/ how=$3 name
	shift 3
	for name; do
		if [[ $how == new ]] && ((!redo)); then
			! exists "$directory$name"
		else
			[[ ! -d $directory$name ]]
		fi || complain "$directory$name" 'File exists' || return
	done
	unpack "$directory" && cd "$stage" && mv -f -- "$@" "$directory" && cd / && rmdir "$stage" && return
	rm -rf "$stage"
	return 1
}
