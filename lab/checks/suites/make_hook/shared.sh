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

# Whether the file $1 lists the case $2. Only the first case of that name is meant.
lab_finished() {
    [ -s "/lab/in/part/$1" ] && lab_number=$(grep -nxF -m 1 -e "$2" "/lab/in/part/$1") &&
        mkdir "/tmp/.lab-$1-${lab_number%%:*}" 2> /dev/null
}
