# shellcheck shell=bash disable=SC2154,SC2093
# Starts e2bfs-guest, or says where it should be uploaded. start.c reads the words that this prints,
# and sets these first:
#   mount      the mount's ID
#   stream, oldest   the stream's number, and the oldest request that is still awaited
#   x86_64, aarch64   the hash of each program
#   first      the number of the first place to offer
#   pieces     the names of the uploads that make up the program, in that place
#   damaged    1 if the program that is there has to go
set +aefuC
umask 077
printf '\1e2bfs-script\2%s\0' "$HOSTTYPE"
case $HOSTTYPE in
x86_64) hash=$x86_64 ;;
aarch64) hash=$aarch64 ;;
*) exit ;;
esac
program=e2bfs-guest-$hash
places=({/var/tmp,/tmp,/dev/shm,~/.cache}/e2bfs-"$UID")

if ((${#pieces[@]})) && cd "${places[first]}"; then
	whole=e2bfs-guest-$mount.$$
	cat "${pieces[@]}" >"$whole" && chmod 700 "$whole" && [[ -x $whole ]] && mv -f "$whole" "$program"
	rm -f "e2bfs-guest-$mount".*
	((first += 1))
	cd / || exit
fi
for place in "${places[@]}"; do
	[[ -O $place && ! -L $place && -x $place/$program ]] || continue
	((!damaged)) || { rm -f "$place/$program"; continue; }
	printf 'starting\0'
	exec -a e2bfs-guest "$place/$program" attach "$mount" "$hash" "$stream" "$oldest"
done
for (( ; first < ${#places[@]}; first++)); do
	place=${places[first]}
	[[ -d $place ]] || mkdir -p "$place"
	[[ -d $place && -O $place && ! -L $place ]] || continue
	printf 'place\0%s\0%s\0' "$first" "$place"
	exit
done
printf 'nowhere\0'
