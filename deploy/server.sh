#!/bin/sh
# `server.sh start` runs a server of the replicated files, and `server.sh check` is its health check.
# The host name says which: database-0 to -2, broker-0 to -1, or sentinel-0 to -2.
# REDISCLI_AUTH is the password of the databases and the sentinels, BROKER_PASSWORD that of the brokers.
set -eu
: "${REDISCLI_AUTH:?}" "${BROKER_PASSWORD:?}"

NAME=$(uname -n)
ROLE=${NAME%-*}
DATA=/var/lib/falkordb/data
IN_STEP=$DATA/in-step  # an empty replica has an append log too, so that proves nothing
SENTINEL_FILE=/data/sentinel.conf
QUORUM=2
FAILOVER_SECONDS=20  # then a primary that still has its data starts again as it was

members() {
    case $1 in
        broker) echo broker-0 broker-1 ;;
        *) echo "$1-0" "$1-1" "$1-2" ;;
    esac
}

members_but() { members "${1%-*}" | tr ' ' '\n' | grep -vx "$1"; }
password_of() { if [ "$1" = broker ]; then echo "$BROKER_PASSWORD"; else echo "$REDISCLI_AUTH"; fi; }
id_of() { printf '%040d' "${1##*-}"; }

# ask HOST COMMAND...: prints nothing if there is no answer.
ask() (
    host=$1 port=6379
    shift
    REDISCLI_AUTH=$(password_of "${host%-*}")
    [ "${host%-*}" != sentinel ] || port=26379
    [ "$host" != "$NAME" ] || host=127.0.0.1  # not every network leads a pod to its own Service
    timeout 2 redis-cli -h "$host" -p $port "$@" 2>/dev/null | tr -d '\r'
)

# says HOST PATTERN: whether a line of its INFO matches.
says() { ask "$1" INFO replication persistence | grep -Eqx "$2"; }

pause() {
    [ "$1" = "${last_reason:-}" ] || echo "$NAME waits: $1" >&2
    last_reason=$1
    sleep 0.5
}

# Sets how many sentinels are `knowing` and `blank` about a group, and the latest `primary` and `epoch`.
poll_sentinels() {
    knowing=0 blank=0 primary='' epoch=-1
    for sentinel in $(members sentinel); do
        report=$(ask "$sentinel" SENTINEL MASTER "$1")
        case $report in *"No such master"*) blank=$((blank + 1)) ;; esac
        its_epoch=$(echo "$report" | sed -n '/^config-epoch$/{n;p;}')
        [ -n "$its_epoch" ] || continue
        # The report names the old primary until every replica follows the new one.
        named=$(ask "$sentinel" SENTINEL GET-MASTER-ADDR-BY-NAME "$1" | grep -x "$1-[0-9]") || continue
        knowing=$((knowing + 1))
        if [ "$its_epoch" -gt "$epoch" ]; then primary=$named epoch=$its_epoch; fi
    done
}

has_data() { [ -e $IN_STEP ] && [ -s $DATA/appendonlydir/appendonly.aof.manifest ]; }
is_in_step() { says "$NAME" 'role:master|master_link_status:up'; }

others_are_empty() {
    for other in $(members_but "$NAME"); do
        [ "$(ask "$other" DBSIZE)" = 0 ] || return 1
    done
}

is_replaceable() {
    for other in $(members_but "$NAME"); do
        if says "$other" 'slave_priority:100'; then return 0; fi
    done
    return 1
}

# Sets `primary`, once it is safe to start. Replicas copy their primary, even an empty or a stale one.
choose_database() {
    overdue=$(($(date +%s) + FAILOVER_SECONDS))
    while true; do
        poll_sentinels database
        if [ $blank = 3 ]; then
            primary=database-0
            # It is the first start only if the other two are empty, and they start only if they are.
            if [ "$NAME" = $primary ] && others_are_empty; then mark_in_step; return 0; fi
            if [ "$NAME" != $primary ] && ! has_data; then return 0; fi
            pause "no sentinel knows the primary. Unless this is the first start, see docs/deployment.md."
        elif [ $knowing -lt $QUORUM ]; then
            pause "fewer than $QUORUM sentinels name the primary."
        elif [ "$primary" != "$NAME" ]; then
            return 0
        elif ! has_data; then
            pause "it is the primary and has lost its data, so a replica must take over."
        elif [ "$(date +%s)" -lt $overdue ] && is_replaceable; then
            pause "a replica can take over, which spares both replicas a full copy."
        else
            return 0
        fi
    done
}

# A replica that has just started is empty, or behind by an amount that no sentinel can see.
allow_promotion_once_in_step() {
    until is_in_step && [ "$(ask "$NAME" CONFIG SET replica-priority 100)" = OK ]; do sleep 0.2; done
    # Not before a sentinel knows the primary, so that a first start that is cut off can begin again.
    until poll_sentinels database && [ $knowing -gt 0 ] && is_on_disk; do sleep 0.2; done
    mark_in_step
}

mark_in_step() { touch $IN_STEP && sync $IN_STEP $DATA; }

# A replica's copy reaches its disk by a rewrite of the log.
is_on_disk() {
    signs='aof_enabled:1|aof_rewrite_(in_progress|scheduled):0|aof_last_bgrewrite_status:ok'
    [ "$(ask "$NAME" INFO persistence | grep -Ecx "$signs")" = 4 ]
}

serve() {
    [ "$primary" = "$NAME" ] || set -- --replicaof "$primary" 6379 "$@"
    password=$(password_of "$ROLE")
    exec redis-server --requirepass "$password" --masterauth "$password" --save "" \
        --replica-announce-ip "$NAME" --repl-diskless-sync-delay 0 --repl-backlog-size 64mb "$@"
}

start_database() {
    has_data || rm -f $IN_STEP
    choose_database
    allow_promotion_once_in_step &
    serve --replica-priority 0 --dir $DATA \
        --appendonly yes --appendfsync always --maxmemory-policy noeviction \
        --proto-max-bulk-len 16gb --client-query-buffer-limit 16gb \
        --loadmodule /var/lib/falkordb/bin/falkordb.so EFFECTS_THRESHOLD 0 RESULTSET_SIZE -1 \
        MAX_QUEUED_QUERIES 10000 TIMEOUT_DEFAULT 10000 TIMEOUT_MAX 120000 CACHE_SIZE 128 \
        CMD_INFO no OMP_THREAD_COUNT 1 DELTA_MAX_PENDING_CHANGES 6000
}

# Its messages are only hints, so it may be the primary though it is empty.
start_broker() {
    until poll_sentinels broker && [ $knowing -ge $QUORUM ]; do
        pause "fewer than $QUORUM sentinels name the primary."
    done
    serve --dir /tmp
}

# Sets `primary` and `epoch`. Any one sentinel may have missed a failover, so all must answer.
learn() {
    poll_sentinels "$1"
    [ $((knowing + blank)) = 3 ] || return 1
    [ $knowing = 0 ] || return 0
    epoch=0
    for primary in $(members "$1"); do
        # One that was replaced may still call itself the primary, but has no replica.
        if says "$primary" role:master && says "$primary" 'connected_slaves:[1-9]'; then return 0; fi
    done
    primary=broker-0
    [ "$1" = broker ]
}

sentinel_basics() {
    cat <<END
port 26379
requirepass "$REDISCLI_AUTH"
sentinel myid $(id_of "$NAME")
sentinel resolve-hostnames yes
sentinel announce-hostnames yes
sentinel announce-ip $NAME
END
}

# Sets `state`. Meanwhile a sentinel that monitors nothing tells the others that this one is blank.
learn_state() {
    sentinel_basics > /tmp/blank.conf
    redis-server /tmp/blank.conf --sentinel &
    state=''
    for group in database broker; do
        until learn $group; do pause "it has no file, and must hear from all sentinels who the primary is."; done
        state="$state
sentinel monitor $group $primary 6379 $QUORUM
sentinel config-epoch $group $epoch"
    done
    kill $!
    wait
}

# It knows all the others from the start, so that the first failure is survived too.
sentinel_settings() {
    sentinel_basics
    echo "$state"
    for group in database broker; do
        echo "sentinel auth-pass $group \"$(password_of $group)\""
        echo "sentinel down-after-milliseconds $group 2500"
        echo "sentinel failover-timeout $group 2500"
        echo "sentinel parallel-syncs $group 8"
        for other in $(members_but "$(echo "$state" | grep "monitor $group " | cut -d ' ' -f 4)"); do
            echo "sentinel known-replica $group $other 6379"
        done
        for other in $(members_but "$NAME"); do
            echo "sentinel known-sentinel $group $other 26379 $(id_of "$other")"
        done
    done
}

# Only its choices and votes are kept, so that a new password or setting takes effect.
start_sentinel() {
    umask 077
    state=$(grep -Es '^sentinel (monitor|(config|leader|current)-epoch) ' $SENTINEL_FILE) || learn_state
    sentinel_settings > $SENTINEL_FILE.new
    sync $SENTINEL_FILE.new
    mv $SENTINEL_FILE.new $SENTINEL_FILE
    exec redis-server $SENTINEL_FILE --sentinel
}

trap 'exit 143' TERM INT  # a container's first process ignores signals that it does not handle
case ${1:-}:$NAME in
    start:database-[012] | start:broker-[01] | start:sentinel-[012]) "start_$ROLE" ;;
    check:database-*) has_data && is_in_step && says "$NAME" loading:0 ;;
    check:broker-*) is_in_step ;;
    check:sentinel-*) ask "$NAME" SENTINEL CKQUORUM database | grep -q ^OK ;;
    *) echo "Run server.sh start or check on a host like database-0, not $NAME." >&2; exit 2 ;;
esac
