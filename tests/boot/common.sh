# shellcheck shell=bash disable=SC2029
# What the checks in scripts/check-boot's machines share. Source it.
export HOME=/root
cd || exit

# Runs a function, which stops at its first failure.
check() {
    local verdict=passed
    (
        set -eE
        trap 'echo "line $LINENO: $BASH_COMMAND" >&2' ERR
        "$1"
    ) >output 2>&1 </dev/null
    # shellcheck disable=SC2181
    [ $? = 0 ] || verdict=FAILED
    echo "$verdict: ${1//_/ }" | tee -a verdicts
    if [ $verdict = FAILED ]; then tail -n 40 output; else grep '^measured' output; fi
}

eventually() {
    for _ in {1..60}; do
        if "$@" >/dev/null 2>&1; then return; fi
        sleep 1
    done
    "$@"
}

fails() { ! "$@"; }

# says TEXT COMMAND...
says() {
    local output
    output=$("${@:2}" 2>&1) || true
    [[ $output == *"$1"* ]] || { echo "$output" && false; }
}

# as USER COMMAND...: in a login of its own, which knows the functions here.
as() { ssh "$1@localhost" "set -e; $(declare -f); ${*:2}"; }

# Each has a closed home, and lets root log in as them.
add_users() {
    for user; do
        useradd -m -s /bin/bash "$user"
        chmod 700 "/home/$user"
        install -D -o "$user" .ssh/id_ed25519.pub "/home/$user/.ssh/authorized_keys"
    done
}

sum_up() { echo "$(grep -c ^passed verdicts) passed, $(grep -c ^FAILED verdicts) failed"; }
