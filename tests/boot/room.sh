#!/usr/bin/env bash
# Runs as root on scripts/check-boot's two linked machines, and follows the README: the packages are
# all that either gets. pc1 makes the checks, and reaches pc2 by ssh.
# shellcheck disable=SC2016,SC2029,SC2317
# shellcheck source=tests/boot/common.sh
. /mnt/common.sh

key=/usr/share/mesh/room/key

on_pc2() { ssh 192.0.2.2 "set -e; $(declare -f); $*"; }
add() { for package; do apt-get install -y --no-install-recommends "/mnt/$package.deb"; done; }
lists() { mesh status --json | sed 's/.*"peers"//' | grep -qF "\"name\": \"$1\""; }

# Writes a project that no cache knows, in the new directory $1. Some of it must be compiled on the PC $2.
builds_on() {
    mkdir "$1"
    cd "$1" || return
    echo 'int main(void) { return 0; }' >main.c
    for i in {1..15}; do
        printf '#include <stdio.h>\nint f%s(void) { return puts("%s"); }\n' "$i" "$1" >"f$i.c"
    done
    printf 'CFLAGS = -O2\nmain: $(patsubst %%.c,%%.o,$(wildcard *.c))\n' >Makefile
    MESH_LOG=$PWD/log mesh build make
    cat log
    mv main built
    rm ./*.o
    make -sj2
    cmp main built
    echo "measured: $(grep -Ec "\"where\": \"remote\".*\"node\": \"$2\"" log) of 16 compiles ran on $2"
    grep -Eq "\"where\": \"remote\".*\"node\": \"$2\"" log
}

the_packages_start_the_service_in_either_order() {
    add_users ada
    eventually on_pc2 true
    on_pc2 'add_users bo; add lab mesh; systemctl is-enabled mesh; systemctl is-active mesh' &
    apt-get install -y --no-install-recommends /mnt/mesh.deb /mnt/lab.deb
    wait $!
    systemctl is-enabled mesh
    eventually lists pc2
}

a_student_logs_in_and_builds_on_the_other_pc() {
    as ada builds_on one pc2
    on_pc2 'says "task from ada at pc1 (192.0.2.1" journalctl -u mesh'
}

a_student_holds_no_key() {
    as ada "says 'Permission denied' cat $key"
    as ada "says 'borrow through the system service' mesh up"
    [ -z "$(as ada "grep -rlsF $(cat $key) /etc /home /run /tmp /var/{cache/apt/archives/mesh*,lib/{dpkg,mesh},log,tmp} /usr/share/mesh")" ]
}

another_rooms_package_replaces_the_key_of_a_running_service() {
    add annex
    fails dpkg -s mesh-room-lab
    systemctl is-active mesh
    fails lists pc2
    on_pc2 add annex
    eventually lists pc2
    as ada builds_on two pc2
}

removing_the_room_leaves_no_key() {
    apt-get remove -y mesh-room-annex
    says inactive systemctl is-active mesh
    says disabled systemctl is-enabled mesh
    [[ ! -e $key && ! -e /var/lib/mesh/membership ]]
}

a_service_that_runs_without_a_room_takes_its_key() {
    systemctl start mesh
    fails lists pc2
    add annex
    eventually lists pc2
}

the_other_pc_is_in_the_room_after_a_reboot() {
    local before
    before=$(on_pc2 cat /proc/sys/kernel/random/boot_id)
    on_pc2 systemctl reboot || true
    eventually eventually on_pc2 "[ \$(cat /proc/sys/kernel/random/boot_id) != $before ]"
    on_pc2 'eventually lists pc1; as bo builds_on three pc1'
}

ip addr add "192.0.2.${HOSTNAME#pc}/24" brd + dev eth0
ip link set eth0 up
[ "$HOSTNAME" = pc1 ] || exec sleep infinity

uname -sr
check the_packages_start_the_service_in_either_order
check a_student_logs_in_and_builds_on_the_other_pc
check a_student_holds_no_key
check another_rooms_package_replaces_the_key_of_a_running_service
check removing_the_room_leaves_no_key
check a_service_that_runs_without_a_room_takes_its_key
check the_other_pc_is_in_the_room_after_a_reboot
sum_up
