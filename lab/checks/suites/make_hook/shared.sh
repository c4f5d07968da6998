# What recipe.sh and test.sh share.
case $- in *e*) lab_strict='set -e;' ;; *) lab_strict= ;; esac
set +e
lab_times=

lab_run() {
    read -r lab_began lab_rest < /proc/uptime
    (eval "set --; $lab_strict $1")
    lab_status=$?
    read -r lab_ended lab_rest < /proc/uptime
    lab_times=" from $lab_began to $lab_ended"
}

# Adds the case $1 to those that the emulator's record puts the next programs under.
lab_enter() { export LAB_CASE="$LAB_CASE	$1"; }

# Whether the file $1 lists the case $2. Only the first case of that name is meant.
lab_finished() {
    [ -s "/lab/in/part/$1" ] && lab_number=$(grep -nxF -m 1 -e "$2" "/lab/in/part/$1") &&
        mkdir "/lab/run/$1-${lab_number%%:*}" 2> /dev/null
}

# Whether the case $1 is not to run: --skip-case names it, or a stopped run had finished it. It ends as it did then.
lab_is_spared() {
    lab_status=0 lab_times=
    if [ -s /lab/in/part/skipped ]; then
        while IFS= read -r lab_glob; do
            case $1 in $lab_glob | "$lab_glob") return 0 ;; esac
        done < /lab/in/part/skipped
    fi
    lab_finished passed "$1" || { lab_finished failed "$1" && lab_status=1; }
}
