# shellcheck shell=bash

# private_directory PARENT...: prints the first that can be made, or else the first of all.
private_directory() {
	local parent
	for parent; do
		if make_spool "$parent/e2bfs-$UID/v1" 2>/dev/null && [[ -w $parent/e2bfs-$UID/v1 ]]; then
			set -- "$parent"
			break
		fi
	done
	printf '%s' "$1/e2bfs-$UID/v1"
}

has_room() {
	printf x 2>/dev/null >"$1/room.$$"
	local status=$?
	rm -f "$1/room.$$"
	return "$status"
}

# Prints the fields of struct guest, each ended by a NUL.
probe() {
	local tools=portable spool control
	if [[ $(find / -maxdepth 0 -readable -printf ok 2>&1) == ok &&
		$(mv --version 2>&1) == *GNU* && $(tar --version 2>&1) == *GNU* ]]; then
		tools=gnu
	fi
	spool=$(private_directory /var/tmp /tmp)
	control=$spool
	has_room "$spool" || control=$(private_directory /dev/shm)
	printf '%s\0' "$(id -un 2>/dev/null)" "$UID" "$(id -g)" "$(id -G)" \
		"$(cd -P ~ 2>/dev/null && pwd || echo /)" "$tools" "$spool" "$control"
}
