#!/bin/sh
# shellcheck disable=SC2317,SC2329 # It cannot see that each_text calls the functions that it is given.
# Says whether a host's workers still run, and may signal them once. SSM fills in the four parameters, each a
# list of base64 texts with commas between, or a dash for none.
# It prints one verdict and exits 0: to SSM any other status is a failure, and 194 a reboot.
pid_files='{{ PidFile }}' names='{{ Process }}' signal='{{ Signal }}' signal_files='{{ SignalPidFile }}'
markers=${HEADROOM_MARKERS:-/run/headroom}
export LC_ALL=C
newline='
'

verdict() {
  echo "headroom-probe: $*"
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

# Adds to owners the live processes of the files that a path names, as it stands or as a pattern.
add_owners() {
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

# Making a folder is atomic, so of two probes at once only one gets to send.
signal_once() {
  marker=$markers/$signal-$1 pid=${1%-*}
  if mkdir "$marker" 2>/dev/null; then
    kill -s "$signal" "$pid" 2>/dev/null || rmdir "$marker"
  fi
  [ -d "$marker" ] || ! lives "$pid" || verdict unknown "process $pid could not be signalled"
}

{ [ -r /proc/self/stat ] && [ -r /proc/1/stat ]; } || verdict unknown "/proc cannot be read, or hides other processes"
doubt='' owners='' named=''

if [ "$signal" != none ]; then
  each_text "$signal_files" add_owners
  # Without a PID file the signal goes to the named processes, but not to their children.
  [ "$signal_files" != - ] || each_text "$names" add_named
  for one in $named; do
    case $named in *" ${one#*:}-"*) ;; *) owners="$owners ${one%:*}" ;; esac
  done
  mkdir -p "$markers" 2>/dev/null
  # A dispatcher of its own that is only told to rest never ends, so it is not waited for.
  if [ "$signal_files" = "$pid_files" ] || [ "$signal" = TERM ] || [ "$signal" = INT ] || [ "$signal" = QUIT ]; then
    for owner in $owners; do mkdir -p "$markers/follow-$owner" 2>/dev/null; done
    follow
  fi
  for owner in $owners; do signal_once "$owner"; done
fi

owners='' named=''
each_text "$pid_files" add_owners
for owner in $owners; do verdict busy "process ${owner%-*}, from the PID file, is running"; done
each_text "$names" add_named
for one in $named; do verdict busy "process ${one%-*}, found by name, is running"; done
follow
[ -z "$followed" ] || verdict busy "process $followed, which was signalled or works for one that was, is running"
[ -z "$doubt" ] || verdict unknown "$doubt"
verdict idle
