#!/usr/bin/env bash
# Runs as root at each boot of scripts/check-boot's machine, pc1, and sets the service up by hand.
# The users log in through its own sshd. A network namespace stands for a second PC, pc2.
# shellcheck disable=SC2016,SC2029,SC2317
# shellcheck source=tests/boot/common.sh
. /mnt/common.sh

status_has() { mesh status --json | sed 's/"peers".*//' | grep -qF "$1"; }
configure() { echo "$1" >>/etc/mesh/mesh.conf; }

log_in() {
    ssh -ftt "$1@localhost" sleep 600
    eventually pgrep -u "$1" -x sleep
}
log_out() { pkill -u "$1" -x sleep || true; }

on_pc2() {
    ip netns exec pc2 setpriv --reuid=cy --regid=cy --clear-groups \
        env -i -C /home/cy/project HOME=/home/cy PATH=/usr/bin MESH_SERVICE_SOCKET=/none \
        bash -c "set -e; $(declare -f); $*"
}

# This port leads to qemu's monitor. The empty line ends what the port has echoed of its greeting.
press() { { stty raw -echo && printf '\nsendkey %s\n' "$@"; } <>/dev/ttyS2 >&0; }

task_classes() { ps -o cls= -u "${1:-mesh}" -o comm= | awk '$2 == "spin" { print $1 }' | sort | xargs; }
tasks_are() { [ "$(task_classes "${2:-}")" = "$1" ] || { echo "tasks are not $1" && false; }; }
start_tasks() { on_pc2 'for _ in 1 2; do timeout 600 mesh run ./spin >/dev/null 2>&1 & done'; }
end_tasks() { pkill -u cy -x timeout || true; }

# Computes for $1 seconds, and prints the percentage of that time for which it had a core.
compute() {
    local end=$((SECONDS + $1)) ran waited ran_before waited_before
    read -r ran_before waited_before _ <"/proc/$BASHPID/schedstat"
    while ((SECONDS < end)); do :; done
    read -r ran waited _ <"/proc/$BASHPID/schedstat"
    echo $(((ran - ran_before) * 100 / (ran - ran_before + waited - waited_before)))
}

write_project() {
    mkdir -p "$1/.git"
    cd "$1" || return
    printf '#include <stdio.h>\nint b(void);\nint main(void) { return printf("%%d", b()) < 0; }\n' >a.c
    printf '#include <cstring>\nextern "C" int b() { return std::strlen("%s"); }\n' "$1" >b.cc
    printf 'CFLAGS = -g -O2\nCXXFLAGS = -g\napp: a.o b.o\n\tcc -o app a.o b.o\n' >Makefile
}

# builds_the_same WHERE COUNT: that many compiles must have been answered so.
builds_the_same() {
    rm -f ./*.o log
    make -s
    mv app plain
    rm ./*.o
    MESH_LOG=$PWD/log mesh build make
    cat log
    cmp app plain
    [ "$(grep -Ec "\"where\": \"$1\".*\"[ab][.]cc?\"" log)" -ge "$2" ]
}

set_up_people() {
    add_users ada bo cy
    as cy 'write_project project; echo "int main(void) { for (;;); }" | cc -xc -o spin -'
}

start_pc2() {
    mkdir -p /etc/netns/pc2/mesh
    ip netns add pc2
    ip link add eth0 up type veth peer name eth0 netns pc2
    ip addr add 192.0.2.1/24 brd + dev eth0
    ip -n pc2 addr add 192.0.2.2/24 brd + dev eth0
    ip -n pc2 link set eth0 up
    ip -n pc2 link set lo up
    install -o cy -m 400 room.key /home/cy/room.key
    on_pc2 mesh up --key-file /home/cy/room.key --slots 0 --name pc2
}

the_package_installs_switched_off() {
    apt-get install -y --no-install-recommends /mnt/mesh.deb
    says disabled systemctl is-enabled mesh
    cmp /usr/bin/mesh /usr/bin/mesh-sandbox
    (umask 077 && mesh keygen >room.key)
}

apparmor_has_the_profile_from_version_4() {
    aa-enabled
    if [ -e /etc/apparmor.d/abi/4.0 ]; then
        grep '^mesh-sandbox ' /sys/kernel/security/apparmor/profiles
        says unconfined mesh build cat /proc/self/attr/current
    else
        [ ! -e /etc/apparmor.d/mesh ]
    fi
    systemctl reload apparmor
}

a_users_own_node_lends_and_outlives_the_login() {
    trap 'end_tasks; log_out ada; as ada mesh leave' EXIT
    install -o ada -m 400 room.key /home/ada/room.key
    as ada mesh up --key-file room.key --idle-after 1h
    start_pc2
    eventually says '2 slots' on_pc2 mesh status
    start_tasks
    eventually tasks_are 'TS TS' ada
    log_in ada
    eventually tasks_are 'IDL IDL' ada
    says 'inside a CPU cgroup' as ada mesh status
    echo "measured: beside a user's own node, another login keeps $(as bo 'sleep 10; compute 10')%"
}

a_bad_setting_fails_the_start() {
    cp /etc/mesh/mesh.conf good.conf
    configure 'polcy = shared'
    fails systemctl start mesh
    systemctl stop mesh
    cp good.conf /etc/mesh/mesh.conf
    eventually says "unknown key 'polcy'" journalctl -u mesh
}

the_service_starts_with_one_capability() {
    ufw --force enable
    install -o mesh -m 400 room.key /etc/mesh/room.key
    configure 'key-file = /etc/mesh/room.key'
    systemctl enable --now mesh
    says 'running as the system service' mesh doctor
    [ "$(grep -c '^Cap.*0000000000800000$' "/proc/$(systemctl show -P MainPID mesh)/status")" = 5 ]
}

the_doctor_is_content_once_ufw_allows_mesh() {
    says 'no rule allows' mesh doctor
    ufw allow mesh
    eventually says '0 broken, 0 warnings' mesh doctor
    says '0 broken, 0 warnings' as bo mesh doctor
}

a_user_with_a_closed_home_builds_through_the_service() {
    as ada 'write_project one; mesh run true; builds_the_same remote 1; builds_the_same cache 2'
    says 'task from ada at pc1' journalctl -u mesh
}

a_local_compile_is_cached() {
    as ada 'mesh pause; write_project two; builds_the_same local 2; builds_the_same cache 2; mesh resume'
}

another_pc_gets_the_same_objects() {
    on_pc2 builds_the_same remote 2
    says 'task from cy at pc2 (192.0.2.2' journalctl -u mesh
}

tasks_are_real_time_until_a_key_or_a_login() {
    configure 'idle-after = 20s'
    start_tasks
    eventually tasks_are 'RR TS'
    press a
    eventually tasks_are 'IDL IDL'
    echo 'The key was noticed'
    eventually tasks_are 'RR TS'
    log_in bo
    eventually tasks_are 'IDL IDL'
    log_out bo
}

the_owner_keeps_the_cores_and_the_node_still_answers() {
    trap 'end_tasks; mesh resume' EXIT
    configure 'idle-after = 1h'
    eventually status_has '"idle_after_seconds": 3600'
    press a
    eventually tasks_are 'IDL IDL'
    local share
    share=$(as bo 'sleep 15; compute 10')
    echo "measured: beside the service, a login keeps $share%"
    [ "$share" -ge 95 ]
    as bo 'compute 25 & compute 25 & sleep 5; for _ in 1 2 3 4 5; do mesh status; sleep 2; done; mesh pause; wait'
    eventually tasks_are ''
}

a_pause_holds_until_its_user_logs_out() {
    log_in ada
    as ada mesh pause
    says 'ada has paused this PC' as bo mesh resume
    log_out ada
    eventually as bo mesh resume
}

only_a_helper_without_a_network_reads_input() {
    local node helper
    eventually status_has evdev
    node=$(systemctl show -P MainPID mesh) helper=$(pgrep -x mesh-input)
    fails grep -E "^Groups:.*\<$(getent group input | cut -d: -f3)\>" "/proc/$node/status"
    [ -z "$(find "/proc/$node/fd" -lname '/dev/input/*')" ]
    [ -n "$(find "/proc/$helper/fd" -lname '/dev/input/*')" ]
    fails grep -E "^Uid:\s(0|$(id -u mesh))\s" "/proc/$helper/status"
    [ "$(readlink "/proc/$helper/ns/net")" != "$(readlink /proc/1/ns/net)" ]
    as bo 'test -S /run/mesh-input.socket; fails test -w /run/mesh-input.socket'
    kill "$helper"
    eventually fails test -e "/proc/$helper"
    eventually pgrep -x mesh-input
    systemctl stop mesh
    eventually fails pgrep -x mesh-input
    says inactive systemctl is-active mesh-input.socket
}

the_service_can_do_without_that_helper() {
    trap 'systemctl unmask mesh-input.socket' EXIT
    systemctl mask --now mesh-input.socket
    systemctl restart mesh
    eventually status_has '"activity_sources": "logind'
    status_has '"slots": 2'
}

an_exam_stops_borrowing() {
    trap 'sed -i /^off/d /etc/mesh/mesh.conf' EXIT
    configure 'off = yes'
    eventually says 'Not borrowing' mesh status
    as ada 'write_project exam; builds_the_same local 2'
}

the_service_is_back_after_a_reboot() {
    start_pc2
    eventually says '2 slots' on_pc2 mesh status
    as ada 'write_project three; mesh run true; builds_the_same remote 1'
}

apparmor_has_denied_nothing() { [ -z "$(journalctl -q --grep 'apparmor="DENIED".*profile="mesh')" ]; }

an_upgrade_restarts_it() {
    local before
    before=$(systemctl show -P MainPID mesh)
    dpkg -i /mnt/mesh.deb
    [ "$(systemctl show -P MainPID mesh)" != "$before" ]
    eventually status_has '"slots": 2'
}

purging_leaves_only_the_key() {
    apt-get remove -y mesh
    fails pgrep -u mesh
    [ -z "$(find /etc/systemd -name 'mesh*')" ]
    apt-get purge -y mesh
    fails id mesh
    fails grep '^mesh' /sys/kernel/security/apparmor/profiles
    [ "$(find /etc/mesh /run/mesh /var/lib/mesh /usr/lib/mesh ! -type d)" = /etc/mesh/room.key ]
    says running systemctl is-system-running
}

if [ ! -e verdicts ]; then
    uname -sr
    check set_up_people
    check the_package_installs_switched_off
    check apparmor_has_the_profile_from_version_4
    check a_users_own_node_lends_and_outlives_the_login
    check a_bad_setting_fails_the_start
    check the_service_starts_with_one_capability
    check the_doctor_is_content_once_ufw_allows_mesh
    check a_user_with_a_closed_home_builds_through_the_service
    check a_local_compile_is_cached
    check another_pc_gets_the_same_objects
    check tasks_are_real_time_until_a_key_or_a_login
    check the_owner_keeps_the_cores_and_the_node_still_answers
    check a_pause_holds_until_its_user_logs_out
    check only_a_helper_without_a_network_reads_input
    check the_service_can_do_without_that_helper
    check an_exam_stops_borrowing
    systemctl reboot
else
    check the_service_is_back_after_a_reboot
    check apparmor_has_denied_nothing
    check an_upgrade_restarts_it
    check purging_leaves_only_the_key
    sum_up
    systemctl poweroff
fi
