#!/bin/bash
# Prepares a GitHub runner. The lab's own script installs what is missing.
set -euo pipefail

"$GITHUB_ACTION_PATH/scripts/setup"
# Ubuntu forbids the user namespaces that the sandbox is made of. A runner of your own is left as it is.
if [ "${RUNNER_ENVIRONMENT:-}" = github-hosted ] && [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
    sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
    # From 25.04, a profile also takes from bubblewrap's programs the right to mount.
    if sudo grep -q '^unpriv_bwrap ' /sys/kernel/security/apparmor/profiles; then
        sudo apparmor_parser --remove /etc/apparmor.d/bwrap-userns-restrict
    fi
fi

mkdir -p "$RUNNER_TEMP/lab-bin"
ln -sf "$GITHUB_ACTION_PATH/.venv/bin/lab" "$RUNNER_TEMP/lab-bin/lab"
echo "$RUNNER_TEMP/lab-bin" >> "$GITHUB_PATH"
