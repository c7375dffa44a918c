# shellcheck shell=bash
# Completion of e2bctl(1) for bash.

_e2bctl_mounts() {
	local point type

	compopt -o filenames 2>/dev/null
	while read -r _ point type _; do
		printf -v point %b "${point//\\/\\0}"
		[[ $type != fuse.e2bfs || $point != "$1"* ]] || COMPREPLY+=("$point")
	done </proc/self/mounts
}

_e2bctl_sandboxes() {
	local id

	while read -r id _; do
		[[ $id == ID || $id != "$1"* ]] || COMPREPLY+=("$id")
	done < <(e2bctl list 2>/dev/null)
}

# The words before the command say which mount is meant.
_e2bctl_jobs() {
	local name

	while read -r name _; do
		[[ $name == NAME || $name != "$1"* ]] || COMPREPLY+=("$name")
	done < <(e2bctl "${COMP_WORDS[@]:1:$2-1}" jobs 2>/dev/null)
}

_e2bctl_flags() {
	case $1 in
	'') echo --help --mount --version ;;
	batch) echo --raw-links ;;
	build)
		echo --build-arg --config --cpus --dockerfile --dry-run --memory-mb --no-cache --outage \
			--ready-cmd --registry-auth --start-cmd --tags --target
		;;
	code) echo --context --detach --language ;;
	fork) echo --count --timeout ;;
	kill) echo --yes ;;
	list) echo --json ;;
	metrics) echo --all --json ;;
	resume) echo --timeout ;;
	snapshot) echo --disk-only --list --name ;;
	logs) echo --follow ;;
	run) echo --cwd --detach --env --exact --terminal ;;
	shell) echo --cwd --env ;;
	status) echo --watch ;;
	templates | watch) echo --json ;;
	unmount) echo --force ;;
	esac
}

_e2bctl() {
	local word=$2 previous=$3 command='' at
	COMPREPLY=()

	for ((at = 1; at < COMP_CWORD; at++)); do
		case ${COMP_WORDS[at]} in
		-m | --mount) at=$((at + 1)) ;;
		-*) ;;
		*)
			command=${COMP_WORDS[at]}
			break
			;;
		esac
	done

	if [[ -z $command && $previous == @(-m|--mount) ]]; then
		_e2bctl_mounts "$word"
		compopt -o dirnames 2>/dev/null
	elif [[ $word == -* ]]; then
		mapfile -t COMPREPLY < <(compgen -W "$(_e2bctl_flags "$command")" -- "$word")
	elif [[ -z $command ]]; then
		mapfile -t COMPREPLY < <(compgen -W 'batch build cancel code forward run status templates unmount
			jobs logs shell signal fork kill list metrics pause resume snapshot url watch' -- "$word")
	elif [[ $command == @(fork|kill|metrics|pause|resume|snapshot) ]]; then
		[[ $previous == --@(count|name|timeout) ]] || _e2bctl_sandboxes "$word"
	elif [[ $command == @(run|shell) && $previous == @(-e|--env) ]]; then
		mapfile -t COMPREPLY < <(compgen -e -- "$word")
	elif [[ $command == signal && $previous != signal ]]; then
		mapfile -t COMPREPLY < <(compgen -W 'CONT HUP INT KILL QUIT STOP TERM USR1 USR2' -- "$word")
	elif [[ $command == @(logs|shell|signal) && $previous != --cwd ]]; then
		_e2bctl_jobs "$word" "$at"
	elif [[ $command == @(batch|run) && $previous == @("$command"|--raw-links) ]]; then
		mapfile -t COMPREPLY < <(compgen -c -- "$word")
	elif [[ $command == templates && $previous == templates ]]; then
		mapfile -t COMPREPLY < <(compgen -W delete -- "$word")
	elif [[ $command != @(forward|jobs|status|templates|unmount) ]]; then
		compopt -o default 2>/dev/null
	fi
	return 0
}

complete -F _e2bctl e2bctl
