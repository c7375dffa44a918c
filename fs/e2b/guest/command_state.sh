# shellcheck shell=bash
# What state a command is in. docs/jobs.md describes the spool. Descriptor 9 reads a run's `alive`,
# a FIFO that only its supervisor holds open: unlike a pid, that cannot be mistaken for another's,
# and its end can be waited for.

# open_alive RUN_DIRECTORY. Without a writer of our own for a moment, the open would block.
open_alive() {
	[[ -p $1/alive ]] || return
	# shellcheck disable=SC2094
	exec 8<>"$1/alive" 9<"$1/alive" 8>&-
}

is_alive() {
	! read -rt 0 -u 9
}

# nap SECONDS: sleeps without a process, and fails as soon as the run has ended.
nap() {
	read -rt "$1" -u 9
	(($? > 128))
}

# find_pumps RUN_DIRECTORY: sets `pumps` to those that still write its logs. After the command's
# end, they do so only while a child that it left behind holds an output open.
find_pumps() {
	local out=0 err=0
	pumps=()
	[[ -s $1/pumps ]] && read -r out err <"$1/pumps"
	[[ /proc/$out/fd/1 -ef $1/stdout ]] && pumps+=("$out")
	[[ /proc/$err/fd/1 -ef $1/stderr ]] && pumps+=("$err")
}

# read_state RUN_DIRECTORY: sets state (running, lost, deleted or an exit code), problem, session
# and pumps.
read_state() {
	local code=
	state=lost problem='' session=0
	open_alive "$1" && is_alive && state=running
	[[ -s $1/record ]] && read -r code problem <"$1/record"
	[[ -s $1/session ]] && read -r session <"$1/session"
	find_pumps "$1"
	[[ -d $1 ]] || state=deleted
	state=${code:-$state}
}

# describe NAME RUN_DIRECTORY...: prints eight fields for each pair, and fills `sizes`. Those are
# taken last, so that the sizes of an ended run are whole.
declare -A sizes
describe() {
	local -a rows logs
	local log i
	while (($#)); do
		read_state "$2"
		rows+=("$1" "$2" "$state" "$problem" "$session" "${#pumps[@]}")
		logs+=("$2/stdout" "$2/stderr")
		shift 2
	done
	((${#rows[@]})) || return 0
	# Not a here-string, which may need room on a disk that is full.
	for log in $(stat -c %n=%s "${logs[@]}" 2>/dev/null); do
		sizes[${log%=*}]=${log##*=}
	done
	for ((i = 0; i < ${#rows[@]}; i += 6)); do
		printf '%s\0' "${rows[i]}" "${rows[i + 1]}" "${rows[i + 2]}" "${rows[i + 3]}" \
			"${rows[i + 4]}" "${rows[i + 5]}" \
			"${sizes[${rows[i + 1]}/stdout]-0}" "${sizes[${rows[i + 1]}/stderr]-0}"
	done
}

# run_named NAME: sets `named` to the run that has the name. From the spool's runs/.
run_named() {
	local runs=$PWD
	cd -P "../commands/$1" 2>/dev/null || return
	named=${PWD##*/}
	cd "$runs" || exit
}

# A pump would go on filling a log that has been deleted, and with it the disk. Its pipe gets
# another reader, so that whoever writes to it comes to no harm.
retire_pumps() {
	local pump
	for pump in "${pumps[@]}"; do
		{
			setsid cat <&7 >/dev/null 7<&- 9<&- &
			kill -KILL "$pump"
		} 2>/dev/null 7<"/proc/$pump/fd/0"
	done
}

# release_name NAME: deletes the run that has the name, unless it is running.
release_name() {
	if run_named "$1"; then
		read_state "$named"
		[[ $state != running ]] || complain "$1" 'Device or resource busy' || return
		retire_pumps
		rm -rf "$named"
	fi
	[[ ! -L ../commands/$1 ]] || rm -f "../commands/$1"
}
