# shellcheck shell=bash disable=SC2154
# Starts a command under a supervisor that outlives this script. Needs command_state.sh.

# feed DIRECTORY: prints the parts of the input as they land. An empty one ends it.
feed() {
	local part
	cd "$1" && exec 7<>bell || return
	for ((part = 0; ; part++)); do
		until [[ -e $part ]]; do
			[[ -p bell ]] || return
			read -rt 1 -u 7
		done
		[[ -s $part ]] && cat "$part" && rm -f "$part" || return
	done
}

# Prints what the login shell does first. It comes after the profile, so that `env` has the last
# word on PATH.
print_setup() {
	local script directory variable
	IFS= read -rd '' script
	read -rd ''
	read -rd ''
	IFS= read -rd '' directory
	(cd -- "$directory") >/dev/null 2>&1 || return 2
	printf 'cd -- %q || exit\ne2bfs_cmd=%q\n' "$directory" "$script" || return
	while IFS= read -rd '' variable; do
		printf 'export %q\n' "$variable" || return
	done
}

# Prints a function that undoes common.sh.
print_restore_environment() {
	local variable
	echo 'restore_environment() { umask 022; unset LC_ALL'
	while IFS= read -rd '' variable; do
		case $variable in
		LC_ALL=* | TAR_OPTIONS=* | CDPATH=*) printf 'export %q\n' "$variable" ;;
		esac
	done 2>/dev/null <"/proc/$$/environ"
	echo '}'
}

run_command() {
	local -a reset
	echo "$BASHPID" >session || exit
	env --default-signal true 2>/dev/null && reset=(env --default-signal)
	restore_environment
	# shellcheck disable=SC2016
	exec setsid "${reset[@]}" bash -l -c '. "$1"; set --; eval "$e2bfs_cmd"' bash "$PWD/setup"
}

# A command's `killall cat` is not meant for this one.
pump() {
	trap '' HUP INT TERM
	exec cat >>"$1" 2<>complaint 3>&- 5<&- 9>&-
}

was_killed() {
	kill -0 "$1" && return 1
	wait "$1"
	(($? > 128))
}

# drain PID LOG: waits until a pump has passed on what the command wrote. A background child may
# hold the pipe, so the pump need not end: it is enough that it sleeps, which it does only on an
# empty pipe, or that it has moved more than a pipe holds.
drain() {
	local fields size enough=
	while read -r fields <"/proc/$1/stat" && [[ ${fields##*) } != [STZ]* ]]; do
		size=$(stat -c %s "$2") || return
		((size < ${enough:=$((size + 2097152))})) || return
	done
}

# The record and the complaint are overwritten in place, which works on a full disk. Not with
# 1<>, from which `declare -f` drops the 1.
record() {
	printf '%s %s\n' "$1" "${2:0:200}" 3<>record >&3
}

# supervise INPUT_DIRECTORY: runs in the run's directory, with `alive` open as descriptor 9. The
# command writes to pipes, since opening /dev/stderr again would truncate a file.
supervise() {
	local out err code problem
	print_setup <inputs >setup
	case $? in
	0) ;;
	2) record 125 cwd && return ;;
	*) record 125 'No space left on device' && return ;;
	esac

	if [[ $1 ]]; then
		exec 5< <(exec 9>&- && feed "$1")
	else
		exec 5</dev/null
	fi
	exec 3> >(pump stdout)
	out=$!
	exec 4> >(pump stderr)
	err=$!
	echo "$out $err" >pumps
	(exec <&5 >&3 2>&4 3>&- 4>&- 5<&- 9>&- && run_command)
	code=$?

	exec 3>&- 4>&- 5<&-
	drain "$out" stdout
	drain "$err" stderr
	read -r problem <complaint
	if was_killed "$out" || was_killed "$err"; then
		problem='the process that kept it was killed'
	fi
	record "$code" "$problem"
	exec 9>&-
	rm -rf setup ${1:+"$1"}
}

# The supervisor gets a file of its own, so that `pkill -f` finds none of these words in its name.
write_supervisor() {
	declare -f feed print_setup run_command pump was_killed drain record supervise &&
		print_restore_environment && printf 'supervise %q\n' "$1"
}

# Does no harm if another attempt is ahead.
prepare_run() {
	: >>stdout && : >>stderr || return
	printf '%256s' '' >>record && printf '%256s' '' >>complaint || return
	[[ -p alive ]] || mkfifo alive 2>/dev/null || [[ -p alive ]] || mkfifo alive
}

# launch NAME RUN INPUT_DIRECTORY: only the attempt that has claimed the run comes here.
launch() {
	[[ -d ../commands ]] || mkdir -p ../commands || return
	if [[ $3 ]]; then
		mkdir -p "$3" && mkfifo "$3/bell" || return
	fi
	write_supervisor "$3" >"$2/supervisor" || return
	(release_name "$1") && ln -sT "../runs/$2" "../commands/$1" || return
	(
		cd "$2" || exit
		# Without job control, the command would start with INT ignored.
		set -m
		setsid bash supervisor &
	) </dev/null >/dev/null 2>&1
}

# start_command SPOOL NAME RUN UPLOAD INPUT_DIRECTORY. It may run many times, even at once: the
# attempt that renames the upload starts the command. Each holds `alive` meanwhile, so that the
# run never looks dead before it has begun.
start_command() {
	make_spool "$1" && cd "$1/runs/$3" || return
	if [[ -e $4 ]]; then
		prepare_run && exec 9<>alive || return
		if mv "$4" inputs 2>/dev/null; then
			cd .. || return
			launch "$2" "$3" "$5" || {
				rm -rf "$3" ${5:+"$5"} 2>/dev/null
				return 1
			}
		fi
	fi
	cd "$1/runs" && open_alive "$3" || complain "$1/runs/$3" 'No such file or directory' || return
	until [[ -s $3/session ]]; do
		nap 0.002 || break
	done
}
