#!/bin/sh
# shellcheck disable=SC2317,SC2329 # It cannot see that each_text calls the functions that it is given.
# Says whether a host's workers still run, and may tell them once to stop. SSM fills in the parameters. Those
# with configured text are lists of base64 texts with commas between, or a dash for none.
# It prints one verdict and exits 0: to SSM any other status is a failure, and 194 a reboot.
pid_files='{{ PidFile }}' names='{{ Process }}' signal='{{ Signal }}' signal_files='{{ SignalPidFile }}'
unit_names='{{ Unit }}' job_files='{{ JobFile }}' job_names='{{ JobProcess }}' live='{{ Live }}'
markers=${HEADROOM_MARKERS:-/run/headroom} drop_ins=${HEADROOM_DROP_INS:-/run/systemd/system}
export LC_ALL=C
newline='
'

verdict() {
  printf '%s\n' "headroom-probe: $*${warning:+; warning: $warning}"
  exit 0
}

# Runs a command on each text of a list. The x keeps a newline at the end from being dropped.
each_text() {
  [ "$1" = - ] && return
  for encoded in $(echo "$1" | tr , ' '); do
    text=$(printf %s "$encoded" | base64 -d && echo x) || verdict unknown "the host cannot decode base64"
    "$2" "${text%x}"
  done
}

# True if the process exists and is no zombie. Sets its kin, and ticks, its start in 1/100 s after boot.
lives() {
  status=''
  { while IFS= read -r line; do status=$line; done <"/proc/$1/stat"; } 2>/dev/null
  if [ -z "$status" ]; then
    [ -d "/proc/$1" ] && ! cat "/proc/$1/stat" >/dev/null 2>&1 && [ -d "/proc/$1" ] &&
      verdict unknown "process $1 cannot be read"
    return 1
  fi
  # The name before these fields may hold anything, brackets too.
  # shellcheck disable=SC2086
  set -- ${status##*) }
  parent=$2 group=$3 session=$4 ticks=${20}
  # A main thread that has ended shows as a zombie while the others work on.
  case $1 in Z | X) [ "${18}" -gt 1 ] ;; esac
}

# True if the file's process lives; sets pid. Sets doubt if the file has no clear meaning.
owner_lives() {
  [ -e "$1" ] || return 1
  pid='' more=''
  [ -f "$1" ] && read -r pid more <<EOF
$(head -c 256 <"$1" | tr '\r\n' '  ' | tr -d '\000\357\273\277')
EOF
  while [ "${pid#0}" != "$pid" ]; do pid=${pid#0}; done
  case $pid in
    '' | 1 | *[!0-9]* | ????????*)
      doubt="the PID file is empty or does not begin with the PID of an application"
      return 1
      ;;
  esac
  if lives "$pid"; then
    booted=$(sed -n 's/^btime //p' /proc/stat)
    written=$(date -r "$1" +%s) || verdict unknown "the PID file's age cannot be read"
    # A process that started well after the file was written has only inherited the PID.
    [ $((${booted:-0} + ticks / 100)) -le $((written + 30)) ] && return
  fi
  [ -z "$more" ] || doubt="the PID file holds more than one PID"
  return 1
}

# Sets doubt if a path's folder, up to any pattern, is missing. systemd removes a service's folder when the service
# stops, so one that this drain has seen may go.
check_folder() {
  folder=${1%%[*?[]*}
  digest=$(printf %s "$1" | sha256sum) || verdict unknown "the host has no sha256sum"
  marker=$markers/folder-${digest%% *}
  if [ -d "${folder%/*}/" ]; then
    [ "$live" = no ] || mkdir -p "$marker" 2>/dev/null
  elif [ ! -d "$marker" ]; then
    doubt="the folder of a configured file does not exist, so its path may be mistyped"
  fi
}

# Adds to owners the live processes of the files that a path names, as it stands or as a pattern.
add_owners() {
  check_folder "$1"
  spaces=$IFS IFS=''
  # shellcheck disable=SC2086
  set -- "$1" $1
  IFS=$spaces
  for file; do
    if owner_lives "$file"; then owners="$owners $pid-$ticks"; fi
  done
}

# True if the process in this folder of /proc goes by the name.
is_named() {
  { comm=$(tr '\n' '\001' <"$1/comm") && words=$(tr '\000\n' '\n\001' <"$1/cmdline"); } 2>/dev/null || return 1
  comm=${comm%?}
  [ "$comm" = "$name" ] && return
  program=${words%%"$newline"*}
  case $program in "$name" | */"$name") return ;; esac
  # A program that rewrites its title begins it with its name.
  case ${program#\[} in "$name "* | "$name:"* | "$name]"* | "$name"-[0-9]*.[0-9]*:*) return ;; esac
  # The kernel keeps only 15 characters of a name, and an interpreter goes by its script's.
  if [ ${#comm} -eq 15 ] && [ "${name#"$comm"}" != "$name" ]; then
    case $(readlink "$1/exe" 2>/dev/null) in */"$name" | */"$name (deleted)") return ;; esac
  else
    case ${program##*/} in
      sh | ash | dash | bash | ksh | zsh | busybox | python* | pypy* | perl* | ruby* | php* | lua*) ;;
      node | nodejs | deno | bun | java | dotnet | mono | Rscript) ;;
      *) return 1 ;;
    esac
  fi
  case $words$newline in *"$newline$name$newline"* | *"/$name$newline"*) return ;; esac
  return 1
}

# Adds to named each live process of that name, as PID-TICKS:PARENT.
add_named() {
  name=$(printf %s "$1" | tr '\n' '\001')
  for folder in /proc/[0-9]*; do
    pid=${folder#/proc/}
    if [ "$pid" != $$ ] && is_named "$folder" && lives "$pid"; then named="$named $pid-$ticks:$parent"; fi
  done
}

# A worker may remove its PID file, or end before its children, with a job still running. So each process
# that is signalled leaves a marker, and so does each that descends from one, or is in its group or session.
# Sets followed to one that still lives.
follow() {
  kin=' ' followed=''
  for marker in "$markers"/follow-*-*; do
    [ -d "$marker" ] || return 0
    pid=${marker##*/follow-}
    pid=${pid%-*}
    if ! lives "$pid"; then
      kin="$kin$pid "
    elif [ "$ticks" = "${marker##*-}" ]; then
      kin="$kin$pid " followed=$pid
    fi
  done
  grew=yes
  while [ "$grew" ]; do
    grew=''
    for folder in /proc/[0-9]*; do
      pid=${folder#/proc/}
      case $kin in *" $pid "*) continue ;; esac
      lives "$pid" || continue
      case $kin in *" $parent "* | *" $group "* | *" $session "*)
        mkdir -p "$markers/follow-$pid-$ticks"
        kin="$kin$pid " followed=$pid grew=yes
        ;;
      esac
    done
  done
}

# Sets job if a file is at the path, as it stands or as a pattern.
find_job_file() {
  check_folder "$1"
  spaces=$IFS IFS=''
  # shellcheck disable=SC2086
  set -- "$1" $1
  IFS=$spaces
  for file; do
    if [ -e "$file" ]; then job="a job's file exists"; fi
  done
}

# Ends the probe if a job is running.
require_no_job() {
  job='' named=''
  each_text "$job_files" find_job_file
  each_text "$job_names" add_named
  for one in $named; do job="process ${one%-*}, a job, is running"; done
  [ -z "$job" ] || verdict busy "$job"
}

property() {
  systemctl show -p "$2" -- "$1" 2>/dev/null | sed -n "s/^$2=//p"
}

# Adds to units the unit of this name, or each instance of NAME@*.service.
add_units() {
  sample=$1
  case $1 in *@\*.service) sample=${1%\*.service}any.service ;; esac
  case $sample in
    -* | *[!A-Za-z0-9:_.@\\-]*) verdict unknown "a unit's name is not valid" ;;
    *.service | *.timer | *.socket | *.path) ;;
    *) verdict unknown "only a service, timer, socket or path unit can be stopped" ;;
  esac
  case $(property "$sample" LoadState) in
    '') verdict unknown "systemd does not answer" ;;
    not-found) doubt="systemd has no unit $1" ;;
  esac
  units="$units $(property "$1" Id)"
}

# True unless the unit has stopped. Sets state.
is_active() {
  state=$(property "$1" ActiveState)
  [ "$state" ] || verdict unknown "systemd does not answer"
  [ "$state" != inactive ] && [ "$state" != failed ]
}

# By default systemd signals every process of a service, those of its jobs too, and kills them after 90 seconds.
# A drop-in, which lasts until the next boot, has it signal only the main process, wait, and restart nothing.
let_jobs_finish() {
  services=''
  for unit; do
    case $unit in *.service) services="$services $unit" ;; *) continue ;; esac
    settings='[Service]\nRestart=no\nTimeoutStopSec=infinity\nSendSIGKILL=no\n'
    [ "$(property "$unit" MainPID)" = 0 ] || settings="${settings}KillMode=process\n"
    folder=$drop_ins/$unit.d
    { mkdir -p "$folder" && printf %b "$settings" >"$folder/$$" && mv "$folder/$$" "$folder/zz-headroom.conf"; } ||
      verdict unknown "unit $unit was not stopped, as its drop-in cannot be written"
  done
  [ -z "$services" ] || systemctl daemon-reload
  for unit in $services; do
    [ "$(property "$unit" SendSIGKILL)" = no ] || verdict unknown "unit $unit was not stopped, as systemd did not load its drop-in"
  done
} 2>/dev/null

# Sets stopping to the units that have yet to be told, and mains to their main processes.
find_units_to_stop() {
  stopping='' mains=''
  for unit in $units; do
    { is_active "$unit" && [ "$state" != deactivating ]; } || continue
    # A one-shot service is itself a job, and ends when that is done.
    [ "$state $(property "$unit" Type)" != "activating oneshot" ] || continue
    pid=$(property "$unit" MainPID)
    if [ "${pid:-0}" != 0 ] && lives "$pid"; then
      [ ! -d "$markers/main-$pid-$ticks" ] || continue
      mains="$mains $pid-$ticks"
    fi
    stopping="$stopping $unit"
  done
}

# Sets targets to the processes that have yet to get the signal.
find_targets() {
  owners='' named='' targets=''
  each_text "$signal_files" add_owners
  # Without a PID file the signal goes to the named processes, but not to their children, or else to the units.
  [ "$signal_files" != - ] || each_text "$names" add_named
  for one in $named; do
    case $named in *" ${one#*:}-"*) ;; *) owners="$owners ${one%:*}" ;; esac
  done
  [ "$signal_files$names" != -- ] || owners=$mains
  for owner in $owners; do
    [ -d "$markers/$signal-$owner" ] || targets="$targets $owner"
  done
}

# A worker that dies on its signal must get it between two jobs. A second's pause lets it report the last one,
# and it is frozen for the final look, so that it cannot begin another.
freeze_between_jobs() {
  require_no_job
  [ -z "$doubt" ] || verdict unknown "$doubt"
  sleep 1
  # Thawing a process would discard a TSTP.
  [ "$signal" = TSTP ] || frozen=$*
  for one in $frozen; do kill -s STOP "${one%-*}" 2>/dev/null; done
  require_no_job
}

thaw() {
  for one in $frozen; do kill -s CONT "${one%-*}" 2>/dev/null; done
  frozen=''
}

# True if the process neither catches, ignores nor blocks SIGTERM. Bit 14 of each mask stands for that signal.
dies_on_term() {
  ! grep -Eq '^Sig(Cgt|Ign|Blk):.*[4-7c-f]...$' "/proc/$1/status" 2>/dev/null
}

# Leaves the markers from which later probes tell how a process ended, and whether it is a worker that came back.
note_told() {
  read -r uptime _ </proc/uptime
  [ -f "$markers/since" ] || echo "${uptime%.*}${uptime#*.}" >"$markers/since"
  read -r since <"$markers/since"
  [ "${1#*-}" -le "${since:-${1#*-}}" ] || mkdir -p "$markers/back-$1"
  mkdir -p "$markers/told-$1"
  if [ "$2" = TERM ] && [ "$job_files$job_names" = -- ] && dies_on_term "${1%-*}"; then
    mkdir -p "$markers/unhandled-$1"
  fi
  service=$(sed -n 's|.*/\([^/]*\.service\)$|\1|p' "/proc/${1%-*}/cgroup" | head -n 1)
  if [ "$unit_names" = - ] && [ "$service" ] && [ "$(property "$service" MainPID)" = "${1%-*}" ]; then
    case $(property "$service" Restart) in no) ;; *) mkdir -p "$markers/restarts-$service" ;; esac
  fi
} 2>/dev/null

# Making a folder is atomic, so of two probes at once only one gets to send.
signal_once() {
  marker=$markers/$signal-$1 pid=${1%-*}
  if mkdir "$marker" 2>/dev/null; then
    note_told "$1" "$signal"
    kill -s "$signal" "$pid" 2>/dev/null || rmdir "$marker"
  fi
  [ -d "$marker" ] || ! lives "$pid" || verdict unknown "process $pid could not be signalled"
}

# With a signal of the entry's own, a running service is only kept from restarting: a stop would send a second signal.
stop_unit() {
  main=$(property "$1" MainPID)
  if [ "${main:-0}" != 0 ] && lives "$main"; then
    main=$main-$ticks
    if [ "$signal" != none ]; then
      mkdir -p "$markers/main-$main" 2>/dev/null
      return
    fi
    case $(property "$1" KillSignal)$(property "$1" ExecStop) in 15) how=TERM ;; *) how=other ;; esac
    note_told "$main" "$how"
  fi
  systemctl stop --no-block -- "$1" 2>/dev/null || verdict unknown "systemd refuses to stop unit $1"
}

tell_workers() {
  targets=''
  mkdir -p "$markers" 2>/dev/null
  find_units_to_stop
  [ "$signal" = none ] || find_targets
  [ "$targets$stopping" ] || return 0
  # shellcheck disable=SC2086
  [ "$job_files$job_names" = -- ] || freeze_between_jobs $targets $mains
  # shellcheck disable=SC2086
  let_jobs_finish $stopping
  # A dispatcher of its own that is only told to rest never ends, so it is not waited for.
  if [ "$signal_files" = "$pid_files" ] || [ "$signal" = TERM ] || [ "$signal" = INT ] || [ "$signal" = QUIT ]; then
    for target in $targets; do mkdir -p "$markers/follow-$target" 2>/dev/null; done
    follow
  fi
  for unit in $stopping; do stop_unit "$unit"; done
  for target in $targets; do signal_once "$target"; done
  # Time for a worker to die, and for a supervisor to start it again, before the host is judged.
  sleep 1
  thaw
}

# Sets ended to a process that was told to stop and has ended, and warning to what went wrong with the telling.
review_markers() {
  ended='' returns=0 restarting=''
  for marker in "$markers"/told-*-*; do
    [ -d "$marker" ] || break
    one=${marker##*/told-}
    [ ! -d "$markers/back-$one" ] || returns=$((returns + 1))
    if ! lives "${one%-*}" || [ "$ticks" != "${one#*-}" ]; then
      ended=${one%-*}
      [ ! -d "$markers/unhandled-$one" ] ||
        warning="process $ended ended on our signal without handling it, which cuts off any job; set job_file or job_process"
    fi
  done
  remedy="name its systemd_unit, or signal its supervisor"
  for marker in "$markers"/restarts-*; do
    [ -d "$marker" ] || break
    unit=${marker##*/restarts-}
    remedy="set systemd_unit: $unit"
    if [ "$ended" ] && is_active "$unit"; then restarting=$unit; fi
  done
  if [ "$returns" != 0 ] || [ "$restarting" ]; then
    warning="${warning:+$warning; }the worker comes back after our signal (restarts seen: $returns); $remedy"
  fi
}

# Ends the probe if the unit is active, or has left a process behind.
require_stopped() {
  if is_active "$1"; then verdict busy "unit $1 is $state"; fi
  members=$(grep -lF "/$1" /proc/[0-9]*/cgroup 2>/dev/null | cut -d / -f 3)
  for pid in $members; do
    if lives "$pid"; then verdict busy "process $pid, of unit $1, is running"; fi
  done
}

doubt='' warning='' units='' frozen=''
trap thaw EXIT
trap 'exit 0' TERM INT HUP
{ [ -r /proc/self/stat ] && [ -r /proc/1/stat ]; } || verdict unknown "/proc cannot be read, or hides other processes"
[ "$signal" = none ] || live=yes

each_text "$unit_names" add_units
# Stopping a service may remove these folders, so they are noted first.
each_text "$pid_files" check_folder
each_text "$job_files" check_folder
[ "$live" = no ] || tell_workers
review_markers

owners='' named=''
each_text "$pid_files" add_owners
for owner in $owners; do verdict busy "process ${owner%-*}, from the PID file, is running"; done
each_text "$names" add_named
for one in $named; do verdict busy "process ${one%-*}, found by name, is running"; done
require_no_job
for unit in $units $restarting; do require_stopped "$unit"; done
follow
[ -z "$followed" ] || verdict busy "process $followed, which was signalled or works for one that was, is running"
[ -z "$doubt" ] || verdict unknown "$doubt"
[ -z "$ended" ] || verdict idle "process $ended ended on our signal"
[ "$signal" = none ] || [ -f "$markers/since" ] || verdict idle "no process was found to signal"
verdict idle
