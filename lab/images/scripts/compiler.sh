# Narrows $PACKAGES to those that the mirror has. Without the first, it installs nothing.
mkdir -p /tmp/lists/partial /tmp/archives/partial
apt-get update -q --error-on=any
offered() { [[ $(apt-cache policy -- "$1" 2> /dev/null) == "$1:"*Candidate:\ [0-9]* ]]; }
offered "${PACKAGES%% *}" || exit 0
PACKAGES=$(for name in $PACKAGES; do ! offered "$name" || printf '%s ' "$name"; done)
