# shellcheck shell=bash
# Runs a numbered batch of steps exactly once, however often and whenever it is sent.
#
# Attempts exclude each other with a lock, and share a receipt: the batch, its next step, and
# whether that step is `waiting`, `begun` or `failed`. The receipt and the last step's complaint are
# overwritten in place, and the lock is an empty file, so all work on a full disk.
#
# The reply is two fields, each ended by a NUL: the number of steps done (or `late` or `lost`) and
# the complaint of the step that failed. Then comes the status of each watched path.

litter=()
watched=()

# use_directories CONTROL PARTS: both are SPOOL/mounts/ID, unless the disk was full at the mount.
use_directories() {
	control=$1
	parts=$2
}

watch() {
	watched+=("$@")
}

# discard PATH...: for when the batch ends. Names without a slash are among the parts.
discard() {
	local path
	for path; do
		[[ $path == /* ]] && litter+=("$path") || litter+=("$parts/$path")
	done
}

# await_payload NAME SIZE: the upload travels beside this script, and envd makes the file before
# its bytes have come.
await_payload() {
	local pause
	for pause in 0.001 0.002 0.004 0.008 0.01 0.01 0.02 0.02 0.04 0.04 0.1 0.1 0.1 0.2 0.3 0.5 0; do
		[[ -e $parts/$1 && $(stat -c %s "$parts/$1") == "$2" ]] && return
		sleep "$pause"
	done
	printf 'late\0\0'
	exit 0
}

# An attempt raises its flag, and goes on only if it then sees no other. A flag counts only while
# its process holds the receipt open, so a dead one's does not, even if the pid is used again.
take_lock() {
	local flag rival
	while :; do
		: >"$control/lock.$$" || exit
		rival=
		for flag in "$control"/lock.*; do
			if [[ ${flag##*.} != "$$" && /proc/${flag##*.}/fd/9 -ef $control/receipt ]]; then
				rival=1
			else
				flags+=("$flag")
			fi
		done
		[[ $rival ]] || return 0
		flags=()
		rm -f "$control/lock.$$"
		sleep "0.0$((RANDOM % 9 + 1))"
	done
}

write_receipt() {
	printf '%s %s %s\0' "$batch" "$1" "$2" 1<>"$control/receipt" || exit
}

make_directories() {
	local directory
	for directory in "$control" "$parts"; do
		# envd makes the parents of an upload, for all to read.
		make_spool "${directory%/mounts/*}" && chmod 700 "${directory%/v1/mounts/*}" &&
			mkdir -p "$directory"
	done
	[[ -s $control/complaint ]] || printf '%4096s' '' 1<>"$control/complaint" || exit
	[[ -s $control/receipt ]] || printf '0 0 waiting\0%100s' '' 1<>"$control/receipt" || exit
}

# begin_batch NUMBER RECEIPT: RECEIPT is `expected`, or else it may be made: `new`, or `redo` if
# these steps may have run before it was lost.
begin_batch() {
	batch=$1
	[[ $2 == expected ]] || make_directories
	[[ -s $control/receipt ]] || { printf 'lost\0\0'; exit 0; }
	[[ $2 == redo ]] && redo_all=1
	exec 9<"$control/receipt"
	take_lock

	local seen
	read -r -d '' seen next state <&9
	((seen <= batch)) || exit 1
	((seen == batch)) || next=0 state=waiting
	index=0
}

# In this shell, since a fork costs as much as most steps.
attempt() {
	umask 077
	"$@" && return
	printf '\0'
	return 1
}

# step FUNCTION ARGUMENT...: the function sees `redo` if it may have run before, in part or whole.
step() {
	if ((index >= next)); then
		[[ $state == failed ]] && end_batch
		# shellcheck disable=SC2034
		[[ $state == begun || $redo_all ]] && redo=1 || redo=0
		state=waiting
		write_receipt "$index" begun
		if ! attempt "$@" 1<>"$control/complaint" 2>&1; then
			state=failed
			write_receipt "$index" failed
			end_batch
		fi
	fi
	((++index))
}

# again FUNCTION ARGUMENT...: a step that an earlier batch may have begun.
again() {
	# shellcheck disable=SC2034
	redo=1
	"$@"
}

end_batch() {
	local complaint=
	if [[ $state == failed ]]; then
		IFS= read -r -d '' complaint <"$control/complaint"
		((${#complaint} > 2000)) && complaint=${complaint: -2000}
		: "${complaint:=a step failed}"
	elif [[ -d $control ]]; then # Unless this very mount was swept.
		write_receipt "$index" waiting
	fi
	printf '%s\0%s\0' "$index" "$complaint"
	((${#watched[@]})) && describe "${watched[@]}" 2>/dev/null
	# Dead flags do no harm, so they do not get a fork to themselves.
	((${#litter[@]} || ${#flags[@]} > 16)) && rm -f "${litter[@]}" "${flags[@]}"
	exit 0
}

flags=()
redo_all=
