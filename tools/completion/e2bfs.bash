# shellcheck shell=bash
# Completion of e2bfs(1) for bash.

# _e2bfs_offer WORD PREFIX COMPGEN_ARGUMENT... completes what follows PREFIX in WORD.
_e2bfs_offer() {
	local word=$1 prefix=$2 match
	# bash replaces only what follows the last : or =.
	local kept=${word%"${word##*[:=]}"}

	while IFS= read -r match; do
		match=$prefix$match
		COMPREPLY+=("${match#"$kept"}")
	done < <(compgen "${@:3}" -- "${word#"$prefix"}")
	[[ ${COMPREPLY[0]-} != *[:=] ]] || compopt -o nospace 2>/dev/null
}

_e2bfs_options() {
	local last=${1##*,}
	local earlier=${1%"$last"}

	case $last in
	keepalive=*) _e2bfs_offer "$1" "${earlier}keepalive=" -W 'busy always never' ;;
	compress=* | delta=*) _e2bfs_offer "$1" "$earlier${last%%=*}=" -W 'auto never' ;;
	outage=*) _e2bfs_offer "$1" "${earlier}outage=" -W forever ;;
	env_file=*) _e2bfs_offer "$1" "${earlier}env_file=" -f ;;
	log=*) _e2bfs_offer "$1" "${earlier}log=" -f ;;
	*) _e2bfs_offer "$1" "$earlier" -W 'allow_other allow_root auto_unmount cache_timeout=
		code_url= keepalive= log= log_cache= memory= network noexec outage= raw_symlinks ro
		auto_resume env_file= metadata= no_internet no_rollover private rollover volume= wake
		compress= delta= exclusive local_locks no_events timeout= user= writeback' ;;
	esac
}

_e2bfs() {
	local line=${COMP_LINE:0:COMP_POINT} words word previous='' operands=0
	COMPREPLY=()

	# COMP_WORDS is cut at every : and =, so the line is split anew.
	# shellcheck disable=SC2162 # A backslash is to keep a word together.
	read -a words <<<"${line}_"
	for word in "${words[@]:1:${#words[@]}-2}"; do
		[[ $word == -* || $previous == -o ]] || operands=$((operands + 1))
		previous=$word
	done
	word=${words[-1]%_}

	if [[ $previous == -o ]]; then
		_e2bfs_options "$word"
	elif [[ $word == -* ]]; then
		_e2bfs_offer "$word" '' -W '-o --debug --foreground --help --version'
	elif ((operands == 0)) && [[ $word != local:* ]]; then
		_e2bfs_offer "$word" '' -W 'account local new'
	elif ((operands == 0)); then
		compopt -o filenames 2>/dev/null
		_e2bfs_offer "$word" local: -d
	elif ((operands == 1)); then
		compopt -o dirnames 2>/dev/null
	fi
	return 0
}

complete -F _e2bfs e2bfs
