import { CLOUD_INIT_FUNCTION } from './cloud-init.ts';

/**
 * The POSIX sh script that inspects the guest. It is sent on stdin, so the login shell does not parse it; the braces
 * make sh read all of it before running anything. `$2` is the directory of Terraform's script. The steps most likely to
 * hang come last.
 */
export const GUEST_SCRIPT = String.raw`{
report() { printf 'sshwhy:%s %s\n' "$1" "$2"; }
with_timeout() { if timeout 2 true; then timeout 2 "$@"; else "$@"; fi; }

check_directory() (
  [ -n "$2" ] || exit
  export LC_ALL=C
  [ -d "$2" ] || { report folder "$1 missing $2"; exit; }
  issues=-
  [ -w "$2" ] && [ -x "$2" ] || issues=$issues,unwritable
  issues=$issues$({ df -Pk "$2"; df -Pi "$2"; cat /proc/mounts; } | awk '
    $1 == "Filesystem" { table = $2; next }
    table ~ /blocks/ { point = $6; full = $2 > 0 && $4 <= 0; table = ""; next }
    table == "Inodes" { no_inodes = $2 > 0 && $4 == 0 }
    table != "" { table = ""; next }
    $2 == point { options = "," $4 "," }
    END {
      if (options ~ /,noexec,/) printf ",noexec"
      if (options ~ /,ro,/) exit
      if (full) printf ",no-space"
      if (no_inodes) printf ",no-inodes"
    }')
  report folder "$1 $issues $2"
)

# sudo -l runs no command, -n stops before PAM so that no failed authentication is counted, and -k caches nothing.
# The check is skipped where sudo may mail root: for users without rights, or with Debian's mail_badpass.
check_sudo() {
  command -v sudo >/dev/null && [ "$(id -u)" != 0 ] || return
  case " $(id -Gn) " in *' sudo '* | *' wheel '* | *' admin '* | *' adm '*) suffix= ;; *) suffix=-or-no-rights ;; esac
  if [ -x /usr/sbin/sendmail ]; then [ -z "$suffix" ] && [ ! -e /etc/debian_version ] || return; fi
  listing=$(with_timeout env LC_ALL=C sudo -k -n -l 2>&1)
  case $listing in
    *'must have a tty'*) report sudo tty ;;
    *'password is required'* | *'authentication is required'*) report sudo "password$suffix" ;;
    *'!authenticate'*) report sudo free ;;
    *) case $(printf '%s\n' "$listing" | grep '^ *(.* ALL$' | tail -n 1) in
         *NOPASSWD:*) report sudo free ;;
         ?*) report sudo password ;;
       esac ;;
  esac
}

${CLOUD_INIT_FUNCTION}

check_directory script "$2"
check_directory home "$HOME"
check_directory spare /var/tmp
check_directory root /
if command -v scp >/dev/null; then report scp yes; else report scp no; fi
cat /etc/ssh/sshd_config.d/*.conf /etc/ssh/sshd_config | awk '
  tolower($1) == "match" { in_match = 1 }
  tolower($1) == "maxauthtries" { if (!in_match) set = 1; if (!minimum || $2 < minimum) minimum = $2 }
  !in_match && tolower($1) == "pubkeyauthoptions" && !seen++ && match(tolower($0), /max-pk-ok:[0-9]+/) {
    print "sshwhy:queries " substr($0, RSTART + 10, RLENGTH - 10)
  }
  END { if (set) print "sshwhy:tries " minimum }'
[ -r /run/cloud-init/status.json ] && cloud_init
check_sudo

# The login shell inherits this environment, so what it adds is missing from a remote command. No value is printed.
SSHWHY_AWK='BEGIN {
  count = split(ENVIRON["PATH"], directories, ":")
  for (i = 1; i <= count; i++)
    if (!index(":" ENVIRON["SSHWHY_PATH"] ":", ":" directories[i] ":") && directories[i] != ENVIRON["HOME"] "/bin" &&
        directories[i] !~ "^(/usr(/local)?|/snap|/var/lib/snapd/snap|.*/[.]local)?/(s?bin|games)$") extended = 1
  for (name in ENVIRON) if (name ~ /^[A-Za-z_][A-Za-z0-9_]*$/) names = names " " name
  print "sshwhy:" ENVIRON["SSHWHY_KEY"] names (extended ? " +PATH" : "")
}'
export SSHWHY_AWK SSHWHY_PATH="$PATH" SSHWHY_KEY=plain
awk "$SSHWHY_AWK"
SSHWHY_KEY=login
with_timeout "$SHELL" -l -c 'awk "$SSHWHY_AWK"'
[ -r /run/cloud-init/status.json ] || cloud_init
report end .
exit
} </dev/null 2>/dev/null
`;
