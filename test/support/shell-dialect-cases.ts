// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are shell scripts
import type { ConstructEffect } from '../../src/parsers/shell/index.ts';

/** Scripts that succeed under bash, with their effect under dash. */
export const BASHISMS: { script: string; construct: string; effect: ConstructEffect }[] = [
  { script: 'cat <<< hi', construct: '<<<', effect: 'syntax-error' },
  { script: 'if false; then cat <<< hi; fi', construct: '<<<', effect: 'syntax-error' },
  {
    script: "alias say='cat <<<'\nshopt -s expand_aliases 2>/dev/null\nsay hi",
    construct: '<<<',
    effect: 'syntax-error',
  },
  { script: 'a=(1 2)', construct: 'name=(…)', effect: 'syntax-error' },
  { script: 'cat <(echo hi)', construct: '<(…)', effect: 'syntax-error' },
  { script: 'function f() { :; }', construct: 'function', effect: 'syntax-error' },
  { script: 'function f {\n:\n}', construct: 'function', effect: 'syntax-error' },
  { script: 'set-up() { :; }', construct: 'a function name with "-", "." or ":"', effect: 'syntax-error' },
  { script: 'for ((i=0; i<1; i++)); do :; done', construct: 'for ((…))', effect: 'syntax-error' },
  { script: 'false && select a in b; do :; done', construct: 'select', effect: 'syntax-error' },
  { script: 'echo |& cat', construct: '|&', effect: 'syntax-error' },
  { script: 'case a in a) : ;& b) : ;; esac', construct: ';&', effect: 'syntax-error' },
  { script: '[[ a =~ ^(a|b)$ ]]', construct: '[[ ( … ) ]]', effect: 'syntax-error' },
  { script: 'a=b; echo ${a/b/c}', construct: '${name/old/new}', effect: 'stops' },
  { script: 'a=b; echo ${a:0:1}', construct: '${name:offset}', effect: 'stops' },
  { script: 'a=b; echo ${a^^}', construct: '${name^^}', effect: 'stops' },
  { script: 'a=b; echo ${a@Q}', construct: '${name@Q}', effect: 'stops' },
  { script: 'a=b; echo ${a[0]}', construct: '${name[index]}', effect: 'stops' },
  { script: 'a=b; echo ${!a}', construct: '${!name}', effect: 'stops' },
  { script: 'echo hi >& out', construct: '>& file', effect: 'stops' },
  { script: 'source /dev/null', construct: 'source', effect: 'fails' },
  { script: 'set -e\nsource /dev/null', construct: 'source', effect: 'fails' },
  { script: 'declare a=1', construct: 'declare', effect: 'fails' },
  { script: 'pushd .', construct: 'pushd', effect: 'fails' },
  { script: '[[ -n a ]]', construct: '[[', effect: 'fails' },
  { script: 'set -e\nif [[ -n a ]]; then echo yes; fi', construct: '[[', effect: 'fails' },
  { script: '[ a == a ]', construct: '[ a == b ]', effect: 'fails' },
  { script: 'a+=b', construct: 'name+=…', effect: 'fails' },
  { script: 'trap : ERR', construct: 'trap … ERR', effect: 'fails' },
  { script: 'read -s a <<E\nb\nE', construct: 'read -s', effect: 'fails' },
  { script: 'false &> out || echo failed', construct: '&>', effect: 'misbehaves' },
  { script: 'echo {a,b}', construct: '{a,b}', effect: 'misbehaves' },
  { script: '((1 + 1)) && echo yes', construct: '((…))', effect: 'misbehaves' },
  { script: 'echo -e a | cat', construct: 'echo -e', effect: 'misbehaves' },
];

/** Scripts that behave the same under dash and bash, and print no error. */
export const PORTABLE_SCRIPTS = [
  'echo \'${var.x} <<< [[\' "\\${var.x}" # ${var.y}',
  "cat <<'E'\n${var.x} <(a)\nE",
  'cat <<E\n\\${var.x} {a,b}\nE',
  'a=b.c; echo ${a:-x.y} ${a%.*} ${#a} ${a-b.c} ${a:+z} $((1 + 2)) ${#} ${?} "${@}" ${1:-} ${10}',
  'bash -c "cat <<< hi; [[ -n a ]]"',
  "bash <<'E'\na=(1 2)\nsource /dev/null\nE",
  'f() { local a=1; echo $a; }; f',
  'source() { . "$1"; }; source /dev/null',
  'echo {} {a} "{a,b}" 2>&1 >&1; [ a = a ]',
  'find . -maxdepth 0 -exec echo {} \\;',
  'echo one\nexit 0\ncat <<< never',
  '[ -n "$BASH_VERSION" ] || exec bash "$0"\ncat <<< hi',
  'alias unused=ls',
  'set -Ee; (set -o pipefail) 2>/dev/null && set -o pipefail; true',
  '# a comment\r\necho hi',
  'cat <<E\nkept\r\nE',
];

export const BAD_SUBSTITUTIONS: [script: string, construct: string][] = [
  ['echo ${var.name}', '${var.name}'],
  ['set -e\necho "${var.name}" || true', '${var.name}'],
  ['a=${aws_instance.web[0].id}', '${aws_instance.web[0].id}'],
  ['echo ${ var.name }', '${ var.name}'],
  ['echo "${file("secret")}"', '${file…}'],
  ['echo ${}', '${}'],
  ['cat <<E\n${var.name}\nE', '${var.name}'],
  ['echo ${var.name} | cat', '${var.name}'],
  ["sh -c 'echo ${var.name}'", '${var.name}'],
];

export const ALIAS_CASES: [script: string, ignoredBy: string[]][] = [
  ["alias greet='echo hi'\ngreet", ['bash']],
  ["alias greet='echo hi'; greet", ['bash', 'dash', 'bash-as-sh']],
  ["alias greet='echo hi'\nenv greet", ['bash', 'dash', 'bash-as-sh']],
  ["if true; then\nalias greet='echo hi'\ngreet\nfi", ['bash', 'dash', 'bash-as-sh']],
  ["shopt -s expand_aliases 2>/dev/null\nalias greet='echo hi'\ngreet", []],
];

export const CRLF_CASES: [script: string, effect: ConstructEffect][] = [
  ['#!/bin/sh\r\necho hi\r\n', 'stops'],
  ['#!/bin/bash -e\r\necho hi\r\n', 'stops'],
  ['#!/usr/bin/env bash\r\necho hi\r\n', 'stops'],
  ['#!/bin/sh\nif true; then\r\necho hi\r\nfi\r\n', 'syntax-error'],
  ['#!/bin/sh\necho hi\r\n', 'misbehaves'],
];
