# shellcheck shell=bash disable=SC2154
# Lists, signals, feeds and removes commands. Needs command_state.sh. All take the spool first.

list_commands() {
	local link
	local -a pairs
	make_spool "$1" 2>/dev/null && cd "$1/runs" 2>/dev/null || return 0
	shopt -s dotglob nullglob
	for link in ../commands/*; do
		run_named "${link##*/}" && pairs+=("${link##*/}" "$named")
	done
	describe "${pairs[@]}"
}

# remove_command SPOOL NAME RUN: the run is one of ours that may never have got the name.
remove_command() {
	cd "$1/runs" 2>/dev/null || return 0
	release_name "$2" && rm -rf "$3"
}

# Once the command's own process has ended, one with its number is a stranger.
has_processes() {
	read_state .
	[[ $state == running ]] && return
	((${#pumps[@]})) && [[ $state == lost || ! -e /proc/$session ]]
}

# signal_command SPOOL RUN SIGNAL RECEIPT: reaches each process group of the command's session.
signal_command() {
	local file fields
	local -A groups
	[[ -L $1/runs/$2/signal.$4 ]] && return
	cd "$1/runs/$2" && has_processes || complain "$2" 'No such process' || return
	[[ $session -gt 1 ]] || return 0
	ln -s sent "signal.$4" 2>/dev/null || [[ ! -L signal.$4 ]] || return 0

	# For a moment after its start, the command has no group of its own.
	kill -"$3" "-$session" 2>/dev/null || kill -"$3" "$session" 2>/dev/null
	for file in /proc/[0-9]*/stat; do
		fields=
		read -rd '' fields 2>/dev/null <"$file"
		# shellcheck disable=SC2086
		set -- "$1" "$2" "$3" ${fields##*) }
		[[ $7 == "$session" && $6 != "$session" ]] && groups[-$6]=1
	done
	((${#groups[@]} == 0)) || kill -"$3" "${!groups[@]}" 2>/dev/null
	return 0
}

# deliver_input SPOOL INPUT PART UPLOAD RUN: no upload ends the input. While a run is given and
# is several parts behind, this waits a little, and then prints that it is full.
deliver_input() {
	local naps
	cd "$1/inputs/$2" 2>/dev/null || return 0
	if [[ $4 && $5 ]] && open_alive "$1/runs/$5"; then
		for ((naps = 0; naps < 200; naps++)); do
			[[ -e $(($3 - 4)) ]] || break
			nap 0.02 || return 0
		done
		((naps < 200)) || { printf full && return; }
	fi

	if [[ ! $4 ]]; then
		: >>"$3" || return
	elif [[ -e $4 ]]; then
		mv "$4" "$3" || [[ ! -e $4 ]] || return
	fi
	[[ ! -p bell ]] || echo 1<>bell
	shopt -s nullglob
	set -- "upload.$3".*
	(($# == 0)) || rm -f "$@"
}

discard_input() {
	rm -rf "$1/inputs/$2"
}
