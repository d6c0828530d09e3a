#!/usr/bin/env bash
# Installs the committed HEAD from a tarball and from git, with the Node and npm on PATH.
# Installing uses the package registry. What was installed runs in a network namespace that has only loopback.
set -euo pipefail
repo=$(cd "$(dirname "$0")/../.." && pwd)

if ((EUID != 0)); then
  echo 'This test needs root: it creates network namespaces.' >&2
  exit 1
fi
# shellcheck source=test/lab/tools.sh
source "$repo/test/lab/tools.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# `npm run` describes this checkout in the environment, and a user's install has none of that.
unset "${!npm_package_@}" npm_config_{prefix,global_prefix,local_prefix,node_gyp,allow_scripts,loglevel}

# Runs a step quietly, with a PATH that has no compiler, make or Python.
run_step() {
  echo "$*"
  PATH=$work/path "$@" >"$work/log" 2>&1 && ! grep -q EBADENGINE "$work/log" && return
  cat "$work/log" >&2
  return 1
}

run_isolated() {
  unshare --net --pid --fork --kill-child --mount-proc bash -c 'ip link set lo up && exec "$@"' isolated \
    env -i HOME="$work" LANG=C.UTF-8 AWS_EC2_METADATA_DISABLED=true AWS_ENDPOINT_URL=http://127.0.0.1:9 \
    SSHWHY_IP_URL=http://127.0.0.1:9 PATH="$work/path" "$@"
}

mkdir "$work/path"
# git's own scripts call the last three.
for program in node npm sh git basename sed uname; do ln -s "$(command -v $program)" "$work/path"; done
git clone --quiet "$repo" "$work/clone" 2>/dev/null

cd "$work/clone"
run_step npm ci --prefer-offline
run_step npm pack --pack-destination "$work"
echo 'npm run demo'
run_isolated npm run demo >"$work/log" || true
grep -q security-group-blocks "$work/log" || { cat "$work/log" >&2 && exit 1; }
cd "$work"
run_step npm install -g --prefix "$work/tarball" "$work"/sshwhy-*.tgz
run_step npm install -g --prefix "$work/git" --prefer-offline "git+file://$work/clone"
rm -rf "$work/clone"

for method in tarball git; do
  echo "Using the install from $method"
  run_isolated node "$repo/test/lab/install/use.mjs" "$work/$method" "$(command -v tmux)"
done
echo 'Both installs work.'
