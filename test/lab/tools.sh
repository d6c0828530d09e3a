# shellcheck shell=bash
# Source this file: it installs whichever of the lab's programs are absent, and puts them on PATH.

lab_debian_packages=(iproute2 nftables openssh-server openssh-client dropbear-bin tmux sudo rsync tcsh zsh fish)
# What cloud-init imports.
lab_debian_packages+=(python3-{configobj,jinja2,jsonpatch,jsonschema,netifaces,oauthlib,requests,serial,yaml})
lab_conda_packages=(
  moto flask flask-cors awscli terraform opentofu
  terraform-provider-{aws,tls,null,local,external}
)
# Only these join PATH: conda's bin also holds a python, an openssl and a tput that must not shadow the system's.
lab_conda_programs=(aws moto_server terraform tofu)

export SSHWHY_LAB_TOOLS="${XDG_CACHE_HOME:-$HOME/.cache}/sshwhy-lab/tools"
# A newer OpenSSH than Debian's. It stays off PATH, so a test names the one that it means.
export SSHWHY_LAB_OPENSSH="${SSHWHY_LAB_TOOLS%/*}/openssh"
# What checks the recipes of docs/pipelines.md and the inspection script.
export SSHWHY_LAB_CI_TOOLS="${SSHWHY_LAB_TOOLS%/*}/ci-tools"
# The provisioning tools that preflight is compared with: ansible-core, Terragrunt, a current Packer and tflint.
export SSHWHY_LAB_PROVISIONERS="${SSHWHY_LAB_TOOLS%/*}/provisioners"
# Debian's Packer, the only build with amazon-ebs built in.
export SSHWHY_LAB_PACKER="${SSHWHY_LAB_TOOLS%/*}/packer"
export SSHWHY_LAB_CLOUD_INIT="${SSHWHY_LAB_TOOLS%/*}/cloud-init"

lab_firewall_packages=(ufw iptables libip4tc2 libip6tc2 libxtables12 libnfnetlink0 libnetfilter-conntrack3)
export SSHWHY_LAB_FIREWALLS="${SSHWHY_LAB_TOOLS%/*}/firewalls"
lab_firewall_daemon_packages=(fail2ban firewalld ipset libipset13 dbus-{bin,daemon,system-bus-common} libdbus-1-3)
lab_firewall_daemon_packages+=(python3-{firewall,nftables,dbus,gi} gir1.2-glib-2.0 libgirepository-1.0-1 libglib2.0-0)
export SSHWHY_LAB_FIREWALL_DAEMONS="${SSHWHY_LAB_TOOLS%/*}/firewall-daemons"

lab_install_debian() {
  local package absent=()
  for package in "${lab_debian_packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || absent+=("$package")
  done
  ((${#absent[@]})) || return 0
  if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
    echo "The lab needs these Debian packages, and can install them only as root, with apt-get: ${absent[*]}" >&2
    return 1
  fi
  apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${absent[@]}"
}

lab_install_conda() {
  local prefix=$1 package absent=() verb=create
  for package in "${@:2}"; do
    compgen -G "$prefix/conda-meta/${package%=*}-[0-9]*.json" >/dev/null || absent+=("$package")
  done
  ((${#absent[@]})) || return 0
  if ! command -v micromamba >/dev/null; then
    echo "The lab needs micromamba on PATH to install these from conda-forge: ${absent[*]}" >&2
    echo "Install micromamba, then run this again." >&2
    return 1
  fi
  [[ -d $prefix/conda-meta ]] && verb=install
  micromamba "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${absent[@]}"
}

# Unpacked and never installed, so that none of their services is enabled.
lab_unpack() (
  [[ -d $1/usr ]] && return
  mkdir -p "$1" && cd "$1" && shift &&
    { apt-get download -qq "$@" || { apt-get update -qq && apt-get download -qq "$@"; }; } &&
    for archive in *.deb; do dpkg-deb --extract "$archive" . || return; done
)

lab_link_programs() {
  local program
  mkdir -p "$SSHWHY_LAB_TOOLS/path" || return
  for program in "${lab_conda_programs[@]}"; do
    [[ -L $SSHWHY_LAB_TOOLS/path/$program ]] || ln -s "../bin/$program" "$SSHWHY_LAB_TOOLS/path/$program" || return
  done
}

lab_install() {
  lab_install_debian &&
    lab_unpack "$SSHWHY_LAB_CLOUD_INIT" cloud-init &&
    lab_unpack "$SSHWHY_LAB_FIREWALLS" "${lab_firewall_packages[@]}" &&
    lab_unpack "$SSHWHY_LAB_FIREWALL_DAEMONS" "${lab_firewall_daemon_packages[@]}" &&
    lab_install_conda "$SSHWHY_LAB_TOOLS" "${lab_conda_packages[@]}" &&
    lab_unpack "$SSHWHY_LAB_PACKER" packer &&
    lab_install_conda "$SSHWHY_LAB_PROVISIONERS" ansible-core terragrunt packer tflint &&
    lab_install_conda "$SSHWHY_LAB_OPENSSH" openssh &&
    lab_install_conda "$SSHWHY_LAB_CI_TOOLS" actionlint pre-commit shellcheck &&
    lab_link_programs
}

mkdir -p "${SSHWHY_LAB_TOOLS%/*}" || return
# The lock lets several runs start at once.
(flock 9 && lab_install >&2 9>&-) 9>"$SSHWHY_LAB_TOOLS.lock" || return
export PATH="$SSHWHY_LAB_TOOLS/path:$PATH:/usr/sbin:/sbin"
