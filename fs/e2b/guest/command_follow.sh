# shellcheck shell=bash disable=SC2154
# Streams a run's logs for a while. Needs command_state.sh.

# copy_by_inotify and the two after it take LOG OFFSET PID, and end soon after that process.
copy_by_inotify() {
	exec tail -c "+$(($2 + 1))" -f -s 0.1 --pid="$3" "$1"
}

# A user has 128 inotify instances as a rule, and the commands may want some.
copy_by_polling() {
	exec tail ---disable-inotify -c "+$(($2 + 1))" -f -s 0.25 --pid="$3" "$1"
}

# Looks for a first byte itself, so that a quiet log costs no process.
copy_portably() {
	local byte more=1
	exec <"$1" && dd bs=1 skip="$2" count=0 status=none || return
	while ((more)); do
		nap 0.05 && kill -0 "$3" || more=0
		IFS= read -rd '' -n 1 byte || continue
		if [[ $byte ]]; then printf %s "$byte"; else printf '\0'; fi
		cat || return
	done
}

stop_copying() {
	kill -KILL "$gate" "-$out" "-$err"
	exit 0
}

# follow_command SPOOL RUN STDOUT_OFFSET STDERR_OFFSET COPIER SECONDS BACKLOG
# Prints the run's state, and a NUL on stderr; then each log from its offset, unless there is more
# to send than the backlog. It ends by itself after that many seconds, since nothing tells it that
# its reader has gone. If it has seen the run to its end, it may say so by exiting with 64 + the
# exit code. Any other ending means: ask again.
follow_command() {
	local gate out err
	cd "$1/runs" 2>/dev/null || cd / || return
	describe '' "$2"
	printf '\0' >&2
	exec 4>&2 2>/dev/null

	cd "$2" || return 0
	((${sizes[$2/stdout]-0} - $3 + ${sizes[$2/stderr]-0} - $4 <= $7)) || return 0
	if [[ $state != running ]]; then
		tail -c "+$(($3 + 1))" stdout
		tail -c "+$(($4 + 1))" stderr >&4
		return 0
	fi

	trap stop_copying TERM
	nap "$6" >/dev/null 4>&- &
	gate=$!
	set -m
	"$5" stdout "$3" "$gate" &
	out=$!
	"$5" stderr "$4" "$gate" >&4 &
	err=$!
	set +m
	wait "$gate"
	(($? == 1)) || stop_copying

	# An event makes tail look for its process at once.
	touch -c -m stdout stderr
	wait "$out" || stop_copying
	wait "$err" || stop_copying
	read_state .
	[[ $state == [0-9]* && ! $problem ]] && ((state < 60)) || return 0
	return $((64 + state))
}
