#!/bin/sh
# Prints the state of this host that decides an SSH login. It changes nothing, and prints no key or password hash.
# Usage: inspect.sh USER PORT SOURCE_IP [FINGERPRINT...]   SOURCE_IP is empty if it is unknown.
set -u
export LC_ALL=C PATH="${PATH:-}:/usr/sbin:/usr/bin:/sbin:/bin"
user=$1 port=$2 source_ip=$3
shift 3
fingerprints=$*
# Run Command returns 24,000 characters. The remainder is reserved for the section markers.
remaining_size=22000

has_command() { command -v "$1" >/dev/null 2>&1; }

# Runs a command that may block on a daemon or a network file system.
run_with_timeout() {
  if has_command timeout; then timeout 10 "$@"; else "$@"; fi
}

# Usage: print_section NAME MAX_SIZE COMMAND...
# Prints the stdout of COMMAND with "@|" before each line. The end marker has the exit status, or "truncated" if
# the output exceeds MAX_SIZE, and the size, with which the parser detects a lost or damaged line.
print_section() {
  section_name=$1 max_size=$2
  shift 2
  [ "$max_size" -le "$remaining_size" ] || max_size=$remaining_size
  section_text=$("$@" 2>/dev/null </dev/null)
  section_status=$?
  section_text=$(printf '%s\n' "$section_text" | tr -d '\r' | tr '\t' ' ' | tr -c '\n -~' '?' |
    sed -e 's/ *$//' -e '/^$/d' -e 's/^/@|/')
  if [ "${#section_text}" -gt "$max_size" ]; then section_text='' section_status=truncated; fi
  remaining_size=$((remaining_size - ${#section_text}))
  printf '@@begin %s\n%s\n@@end %s %s %s\n' "$section_name" "$section_text" "$section_name" "$section_status" "${#section_text}"
}

print_request() {
  printf 'uid %s\ntime %s\nuser %s\nport %s\nsource %s\n' "$(id -u)" "$(date +%s)" "$user" "$port" "$source_ip"
  printf 'fingerprints %s\n' "$fingerprints"
}

# Prints ADDRESS:PORT and the process name of each listener that is on the port or belongs to sshd.
print_listeners() {
  sockets=$(ss -ltnp) || return
  printf '%s\n' "$sockets" | awk -v port="$port" '$1 == "LISTEN" && ($4 ~ ":" port "$" || /"sshd"/) {
    split($0, parts, "\""); print $4, (/"sshd"/ ? "sshd" : parts[2]) }'
}

print_units() {
  [ -d /run/systemd/system ] || return 0
  for unit in ssh.socket sshd.socket ssh.service sshd.service; do
    run_with_timeout systemctl show -p Id -p LoadState -p ActiveState -p UnitFileState -p Listen "$unit" | tr '\n' ' '
    echo
  done
}

# Sets sshd_path and sshd_options (one per line) from the running sshd, whose -f and -o override the default file.
find_sshd() {
  sshd_path=$(command -v sshd) sshd_options=''
  for pid in $(ss -ltnp | awk -v port="$port" '/"sshd"/ { print ($4 ~ ":" port "$" ? 0 : 1), $0 }' | sort |
    sed -n 's/.*"sshd",pid=\([0-9]*\).*/\1/p'); do
    # The executable runs as root below, so skip the processes of other users and of containers.
    [ "$(awk '$1 == "Uid:" { print $2 $3 }' "/proc/$pid/status")" = 00 ] || continue
    [ "$(stat -Lc %d:%i "/proc/$pid/root")" = "$(stat -Lc %d:%i /)" ] || continue
    sshd_path=$(readlink "/proc/$pid/exe" | sed 's/ (deleted)$//')
    sshd_options=$(tr '\0' ' ' <"/proc/$pid/cmdline" |
      awk '{ sub(/ \[listener\].*/, ""); gsub(/ +-/, "\n-"); print }' | sed -n 's/ *$//; s/^\(-[fohpE]\) */\1/p')
    return
  done
}

run_sshd() {
  [ -x "$sshd_path" ] || return 127
  while IFS= read -r option; do
    case $option in -[fohp]?*) set -- "$@" "$option" ;; esac
  done <<OPTIONS
$sshd_options
OPTIONS
  run_with_timeout "$sshd_path" "$@"
}

print_config_test() {
  test_output=$(run_sshd -t 2>&1)
  test_status=$?
  printf '%s\n' "$test_output" | grep -iv 'deprecated' | tail -n 4 | cut -c 1-200
  return "$test_status"
}

# Prints only the keywords that the rules read: the arguments of a command or of SetEnv may be secret.
print_effective_config() {
  address=${source_ip:-0.0.0.0}
  local_address=$(ip route get "$address" | sed -n 's/.* src \([^ ]*\).*/\1/p')
  connection="user=$user,host=$address,addr=$address,lport=$port${local_address:+,laddr=$local_address}"
  # -T needs the privilege separation directory, which is absent while the service is inactive. -G does not.
  config=$(run_sshd -T -C "$connection" || run_sshd -G -C "$connection") || return
  printf '%s\n' "$config" | awk '{ $1 = tolower($1) }
    $1 ~ /^(authorizedkeyscommand|chrootdirectory|trustedusercakeys)$/ { print $1, $2 }
    $1 ~ /^((allow|deny)(users|groups)|permitrootlogin|pubkeyauthentication|use(pam|dns)|strictmodes|authorizedkeysfile)$/'
}

# Usage: print_directives FILE DEPTH. Prints FILE:LINE:TEXT for the directives that a finding can name.
print_directives() (
  [ -f "$1" ] && [ "$2" -lt 8 ] || exit 0
  awk '{ sub(/^[ \t]+/, ""); sub(/[ \t]#.*/, "") }
    tolower($0) ~ /^((allow|deny)(users|groups)|permitrootlogin|pubkeyauthentication|listenaddress|match)[ \t=]/ {
      print FILENAME ":" FNR ":" $0 }' "$1"
  cd /etc/ssh || exit 0
  # shellcheck disable=SC2013 # Each word is a glob.
  for path in $(awk '{ gsub(/["\r]/, ""); sub(/#.*/, "") } tolower($1) == "include" { $1 = ""; print }' "$1"); do
    case $path in /*) ;; *) path=/etc/ssh/$path ;; esac
    print_directives "$path" $(($2 + 1))
  done
)

print_account() {
  has_command getent || return 127
  if [ -z "$passwd_entry" ]; then
    # getent exits with 2 for an unknown name.
    [ "$passwd_status" = 2 ] && echo 'exists no'
    return
  fi
  shell=$(printf '%s\n' "$passwd_entry" | cut -d : -f 7)
  printf 'exists yes\nuid %s\nhome %s\nshell %s\n' "$uid" "$home" "${shell:=/bin/sh}"
  [ -f "$shell" ] && [ -x "$shell" ] || echo 'shell-missing yes'
  printf 'groups %s\ngids %s\n' "$(id -Gn -- "$user")" "$(id -G -- "$user")"
  run_with_timeout getent shadow -- "$user" | awk -F : '{
    if ($2 ~ /^!/) print "lock", ($2 ~ /^![!*]*$/ ? "no-password" : "password")
    if ($8 != "") print "expiry-day", $8 }'
  [ ! -e /etc/nologin ] || echo 'nologin yes'
  [ "$(cat /sys/fs/selinux/enforce)" != 1 ] || echo 'selinux enforcing'
  # Debian's sshd accepts write permission for a group whose only member is the user.
  if [ -e /etc/debian_version ] && [ "$sshd_path" = /usr/sbin/sshd ]; then
    gid=$(id -g -- "$user")
    other_members=$(getent group "$gid" | cut -d : -f 4 | tr , '\n' | grep -vxF -e "$user" -e ''
      awk -F : -v gid="$gid" -v uid="$uid" '$4 == gid && $3 != uid' /etc/passwd)
    [ -n "$other_members" ] || echo "private-gid $gid"
  fi
}

# Prints the owner, group, mode and SELinux label of file $1 and of each parent that StrictModes checks.
print_path_modes() {
  path=$(readlink -f -- "$1") real_home=$(readlink -f -- "$home")
  while [ -n "$path" ]; do
    label=$(stat -c %C -- "$path") || label='?'
    printf 'path %s %s %s\n' "$(stat -c '%u %g %a' -- "$path")" "${label:-?}" "$path"
    case $path in / | "$real_home") break ;; esac
    path=$(dirname -- "$path")
  done
}

# Prints those of the offered fingerprints that are among the keys on stdin.
filter_fingerprints() {
  ssh-keygen -lf - | awk -v offered=" $fingerprints " 'index(offered, " " $2 " ") { print $2 }'
}

# Prints the line number, fingerprint and from= option of each offered key in file $1.
print_key_entries() {
  [ "$(wc -c <"$1")" -le 1000000 ] || return
  [ -n "$(filter_fingerprints <"$1")" ] || return 0
  [ "$(wc -l <"$1")" -le 1000 ] || return
  line_number=0
  while IFS= read -r line || [ -n "$line" ]; do
    line_number=$((line_number + 1))
    fingerprint=$(printf '%s\n' "$line" | filter_fingerprints)
    [ -n "$fingerprint" ] || continue
    printf '%s\n' "$line" | awk -v prefix="key $line_number $fingerprint" '{
      sub(/^[ \t]+/, ""); gsub(/\\"/, ""); match($0, /^([^ \t"]|"[^"]*")*/); options = substr($0, 1, RLENGTH)
      if (match(tolower(options), /(^|,)from="[^"]*"/)) { split(substr(options, RSTART), parts, "\""); from = parts[2] }
      print prefix, from }'
  done <"$1"
}

print_key_files() {
  [ -n "$passwd_entry" ] && has_command ssh-keygen || return
  patterns=$(print_effective_config | sed -n 's/^authorizedkeysfile //p')
  [ -n "$patterns" ] || return
  set -f
  for pattern in $patterns; do
    [ "$pattern" != none ] || continue
    file=$(PATTERN=$pattern h=$home u=$user U=$uid awk 'BEGIN {
      rest = ENVIRON["PATTERN"]; sub(/^~\//, "%h/", rest)
      while (match(rest, /%./)) {
        token = substr(rest, RSTART + 1, 1)
        path = path substr(rest, 1, RSTART - 1) (token == "%" ? token : ENVIRON[token]); rest = substr(rest, RSTART + 2)
      }
      print path rest }')
    case $file in /*) ;; *) file=$home/$file ;; esac
    printf 'file %s\n' "$file"
    if [ -f "$file" ]; then
      [ -r "$file" ] || return
      print_path_modes "$file"
      print_key_entries "$file" || return
    else
      # On NFS with root_squash, root cannot tell whether the file exists.
      case $(stat -L -- "$file" 2>&1) in *'Permission denied'*) return 1 ;; esac
    fi
  done
}

# Prints "blocks" or "inodes" and the mount point of each file system that has none left.
print_full_disks() {
  for directory in / /var/log /tmp "${home:-/}"; do
    run_with_timeout df -Pk "$directory" | awk 'NR == 2 && $2 > 0 && $4 <= 0 { print "blocks", $6 }'
    run_with_timeout df -Pi "$directory" | awk 'NR == 2 && $2 > 0 && $4 == "0" { print "inodes", $6 }'
  done | sort -u
}

read_sshd_log() {
  log_file=$(printf '%s\n' "$sshd_options" | sed -n 's/^-E//p')
  if [ -f "$log_file" ]; then
    tail -n 2000 "$log_file"
  elif ! run_with_timeout journalctl -q --no-pager --since -15min -n 2000 -t sshd -t sshd-session -t sshd-auth | grep .; then
    tail -q -n 2000 /var/log/secure /var/log/auth.log | grep ' sshd[a-z-]*\['
  fi
}

# Prints the messages of the last connection of this user from this source. Only known formats are printed, and
# none with another user name, which may be a mistyped password.
print_log() {
  [ -n "$source_ip" ] || return
  read_sshd_log | tr -d '\r' | u=$user s=$source_ip awk '
    function has_prefix(prefix) { return index($0, prefix) == 1 }
    BEGIN { user = ENVIRON["u"]; source = ENVIRON["s"] }
    /^Connection from / { id++ }
    match($0, / sshd[a-z-]*\[[0-9]+\]: /) { id = substr($0, RSTART, RLENGTH); $0 = substr($0, RSTART + RLENGTH) }
    { sub(/^(error|fatal): /, ""); text = $0 " " }
    index(text, " " source " ") { last_id = (index(text, " " user " ") ? id : last_id) }
    has_prefix("User " user " ") && / not allowed because / || has_prefix("Invalid user " user " from " source " ") ||
      has_prefix("Access denied for user " user " by PAM") || has_prefix("Failed publickey for " user " from " source " ") ||
      has_prefix("Accepted publickey for " user " from " source " ") || has_prefix("ROOT LOGIN REFUSED FROM " source " ") ||
      /^pam_[a-z]+\(sshd:account\): / && text ~ ("[ `]" user "[^A-Za-z0-9_.-]") ||
      /^(Authentication refused: bad ownership|bad ownership or modes for chroot|Could not open .*authorized keys)/ ||
      /^(userauth_pubkey: .* not in Pubkey|Authentication key .* revoked by file)/ {
      messages[id] = messages[id] substr($0, 1, 200) "\n" }
    END { if (last_id != "") printf "%s", messages[last_id] }' | tail -n 6
}

# Condenses an nft or iptables-save listing to the chains that an inbound packet can reach. It removes comments and
# match strings, which may be secret, and the entries of ban lists for other addresses.
# $1 lists the tables that iptables-save has already printed, each as ",FAMILY NAME,".
condense_ruleset() {
  awk -v source="$source_ip" -v listed_tables="$1" '
    function visit(chain,  targets, count, i) {
      if (chain in reachable) return
      reachable[chain] = 1; count = split(jumps[chain], targets, " ")
      for (i = 1; i <= count; i++) visit(targets[i])
    }
    function print_set(name,  list, elements, count, i) {
      list = set_elements[name]; sub(/.*elements = [{]/, "", list); sub(/[}].*/, "", list)
      if (set_elements[name] !~ /elements = /) list = ""
      if (length(list) > 1000) {
        if (source == "" || set_elements[name] !~ /type ipv[46]_addr [^.]/) return
        count = split(list, elements, ","); list = ""
        for (i = 1; i <= count; i++) {
          sub(/^ +/, "", elements[i]); sub(/ .*/, "", elements[i])
          if (elements[i] == source || elements[i] ~ "[-/]") list = list elements[i] ","
        }
        if (length(list) > 3000) return
      }
      print "set", name, list
    }
    function print_table(  i, name, text) {
      for (name in is_base) visit(name)
      for (i = 1; i <= chain_count; i++) if (chains[i] in reachable) {
        if (table ~ /^\*/) text = text headers[chains[i]] "\n"
        else if (rules[chains[i]] != "") text = text "chain " chains[i] "\n" rules[chains[i]]
      }
      if (table ~ /^\*/) for (i = 1; i <= chain_count; i++) if (chains[i] in reachable) text = text rules[chains[i]]
      if (table ~ /^(\*|table (ip6?|inet|netdev) )/ && !is_dormant) {
        print table
        for (name in set_elements) if (index(text, "@" name " ")) print_set(name)
        printf "%s", text
      }
      split("", reachable); split("", is_base); split("", jumps); split("", rules); split("", set_elements)
      chain_count = is_dormant = 0; chain = set = ""
    }
    { gsub(/\\["\\]/, ""); gsub(/ (-m comment --comment|--(nf)?log-prefix) ("[^"]*"|[^ ]+)/, "")
      gsub(/(comment|prefix) "[^"]*"/, ""); gsub(/--(hex-)?string "[^"]*"/, "--string"); sub(/ \[[0-9:]+\]$/, "") }
    /^(\*|table )/ { print_table(); table = ($1 == "table" ? $1 " " $2 " " $3 : $1); next }
    /^:/ { chain = chains[++chain_count] = substr($1, 2); headers[chain] = $0
      if (chain ~ /^(INPUT|PREROUTING)$/) is_base[chain] = 1; next }
    /^\tflags .*dormant/ { is_dormant = 1 }
    /^\tchain / { chain = chains[++chain_count] = $2; next }
    /^\tset / { set = $2; next }
    /^\t[}]/ { chain = set = "" }
    set != "" { $1 = $1; set_elements[set] = set_elements[set] " " $0; next }
    /^-A / { chain = $2
      if ($0 ~ /[^!] -p (udp|icmp|ipv6-icmp) /) next
      if (source != "" && $3 == "-s" && $4 ~ "^[0-9.]*/32$" && $4 != source "/32") next }
    chain != "" && /^(-A |\t\t[^\t])/ {
      if (/^\t\ttype .* hook (ingress|prerouting|input) / &&
        !(chain ~ /^(INPUT|PREROUTING)$/ && index(listed_tables, "," substr(table, 7) ","))) is_base[chain] = 1
      $1 = $1
      if ($0 == "}") next
      for (i = 1; i < NF; i++) if ($i ~ /^(-[jg]|jump|goto)$/) { target = $(i + 1); sub(/,$/, "", target); jumps[chain] = jumps[chain] " " target }
      rules[chain] = rules[chain] $0 " \n" }
    END { print_table() }'
}

# Usage: print_iptables COMMAND FAMILY. Appends to iptables_rules the listing of COMMAND-save.
print_iptables() {
  ruleset=$(run_with_timeout "$1-save") || return
  ruleset=$(printf '%s\n' "$ruleset" | condense_ruleset '') || return
  iptables_rules="$iptables_rules $ruleset"
  # The tables of the other family are listed only so that the nft listing omits them.
  case $2,$source_ip in ip,*:* | ip6,*.*) ;; *) printf '+%s\n%s\n' "$1" "$ruleset" ;; esac
}

# Lists a subsystem only if the kernel already has it, since a request to an absent one loads its module.
print_firewall() {
  echo +interfaces
  ip -o address show scope global | awk '{ sub("/.*", "", $4); print $2, $4 }'
  has_nf_tables='' listed_tables=, iptables_rules=''
  if [ -d /sys/module/nf_tables ] || grep -qw -m 1 nft_do_chain /proc/kallsyms; then has_nf_tables=yes; fi
  if [ -n "$has_nf_tables" ]; then has_command nft || echo +partial; else [ -r /proc/kallsyms ] || echo +partial; fi
  for family in ip ip6; do
    legacy_command=${family}tables nft_command=${family}tables-nft
    case $(readlink -f "$(command -v "${family}tables-save")") in
    *nft*) legacy_command=${family}tables-legacy nft_command=${family}tables ;;
    esac
    if grep -q . "/proc/net/${family}_tables_names"; then print_iptables "$legacy_command" "$family" || return; fi
    if [ -n "$has_nf_tables" ] && print_iptables "$nft_command" "$family"; then
      listed_tables=$listed_tables$(printf '%s\n' "$ruleset" | sed -n "s/^\*\(.*\)/$family \1,/p" | tr -d '\n')
    fi
  done
  if [ -n "$has_nf_tables" ] && has_command nft; then
    ruleset=$(run_with_timeout nft -s list ruleset) || return
    echo +nft
    printf '%s\n' "$ruleset" | condense_ruleset "$listed_tables" || return
  fi
  [ -n "$source_ip" ] || return 0
  echo +ipset
  for name in $(printf '%s\n' "$iptables_rules" | sed -n 's/.*--match-set \([^ ]*\) src .*/\1/p' | sort -u); do
    case $(ipset test "$name" "$source_ip" 2>&1) in
    *' is in set '*) echo "$name $source_ip" ;;
    *' is NOT in set '*) echo "$name" ;;
    esac
  done
  echo +fail2ban
  if [ -S /var/run/fail2ban/fail2ban.sock ]; then
    PYTHONDONTWRITEBYTECODE=1 run_with_timeout fail2ban-client banned "$source_ip" || :
  else
    echo '[[]]'
  fi
}

# Prints PATH LINE ACTION DAEMONS:CLIENTS for each rule that sshd's libwrap reads. An option's command may be secret.
print_tcp_wrappers() {
  grep -qsF libwrap.so "$sshd_path" /usr/lib/openssh/sshd-session /usr/libexec/openssh/sshd-session || return 0
  for action in allow deny; do
    [ -f "/etc/hosts.$action" ] || continue
    awk -v default_action="$action" -v source="$source_ip" '
      { if (text == "") line = FNR; text = text $0; if (sub(/\\$/, "", text)) next; $0 = text; text = "" }
      /^#/ || !match($0, /^[^:]*:([^:[]|\[[^]]*\])*/) { next }
      { lists = substr($0, 1, RLENGTH); options = tolower(substr($0, RLENGTH + 1)); action = default_action }
      source != "" && NF == 2 && $1 ~ /:$/ && $2 ~ /^[0-9]+\.[0-9]+\.[0-9]+\.[0-9]+$/ && $2 != source { next }
      options ~ /:[ \t]*allow[ \t\r]*$/ { action = "allow" }
      options ~ /:[ \t]*deny[ \t\r]*$/ { action = "deny" }
      options ~ /:[ \t]*(twist|aclexec)/ { action = "unmodeled" }
      { print FILENAME, line, action, lists }' "/etc/hosts.$action" || return
  done
}

find_sshd 2>/dev/null
passwd_entry=$(run_with_timeout getent passwd -- "$user" 2>/dev/null)
passwd_status=$?
uid=$(printf '%s\n' "$passwd_entry" | cut -d : -f 3)
home=$(printf '%s\n' "$passwd_entry" | cut -d : -f 6)
config_file=$(printf '%s\n' "$sshd_options" | sed -n 's/^-f//p')

printf '\n@@sshwhy 1\n'
print_section request 2000 print_request
print_section listeners 1000 print_listeners
print_section units 1000 print_units
print_section config-test 1000 print_config_test
print_section config 3000 print_effective_config
print_section directives 3000 print_directives "${config_file:-/etc/ssh/sshd_config}" 0
print_section account 1500 print_account
print_section key-files 2500 print_key_files
print_section disks 400 print_full_disks
print_section log 1300 print_log
print_section tcp-wrappers 1500 print_tcp_wrappers
print_section firewall 12500 print_firewall
