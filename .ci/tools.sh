# shellcheck shell=bash
# Installs the tools that the tests use, and keeps AWS's tools off the network. To be sourced.

export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1
export AWS_ENDPOINT_URL=http://127.0.0.1:9 AWS_EC2_METADATA_DISABLED=true SAM_CLI_TELEMETRY=0
unset AWS_PROFILE AWS_SESSION_TOKEN

debian_packages() {
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  command -v apt-get >/dev/null || { echo "Install these, and run this again: $*" >&2; exit 1; }
  "${as_root[@]}" apt-get update -q
  # Debian starts a server as it installs it, unless this file forbids that. The tests start their own.
  local policy=/usr/sbin/policy-rc.d is_ours='' status=0
  if [ ! -e "$policy" ]; then
    is_ours=yes
    printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install -m 755 /dev/stdin "$policy"
  fi
  "${as_root[@]}" apt-get install -qy --no-install-recommends "$@" || status=$?
  [ -z "$is_ours" ] || "${as_root[@]}" rm "$policy"
  return "$status"
}

# Each is PROGRAM, or PROGRAM:PACKAGE where its Debian package has another name.
programs() {
  local program missing=()
  for program; do command -v "${program%:*}" >/dev/null || missing+=("${program#*:}"); done
  [ ${#missing[@]} = 0 ] || debian_packages "${missing[@]}"
}

# A Python program in an environment of its own, since moto and SAM want different libraries.
python_tool() {
  local folder="$PWD/target/tools/$1"
  shift
  python3 -c 'import ensurepip' 2>/dev/null || debian_packages python3-venv
  [ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
  PATH="$folder/bin:$PATH"
}

# The README's tools, in one environment: cargo-lambda finds Zig through the first Python on the PATH.
sam_tools() {
  python_tool sam 'aws-sam-cli==1.170.0' cargo-lambda ziglang
  # SAM asks the internet for a newer version unless it has done so this week.
  export __SAM_CLI_APP_DIR="$PWD/target/tools/sam"
  echo "{\"lastVersionCheck\": $(date +%s)}" >"$__SAM_CLI_APP_DIR/metadata.json"
}

# Programs that Debian lacks, with commas between them, and the packages for them. Only those programs join the PATH,
# since their environment may hold a Python or an OpenSSL that would hide the machine's.
conda_tool() {
  local program names=$1 folder="$PWD/target/tools/${1%%,*}"
  shift
  command -v micromamba >/dev/null || { echo "Install micromamba, and run this again for: $*" >&2; exit 1; }
  [ "$(cat "$folder/installed" 2>/dev/null)" = "$*" ] || micromamba create --quiet --yes -p "$folder" -c conda-forge "$@"
  echo "$*" >"$folder/installed"
  mkdir -p "$folder/path"
  for program in ${names//,/ }; do ln -sf "../bin/$program" "$folder/path/"; done
  PATH="$folder/path:$PATH"
}
