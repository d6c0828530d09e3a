#!/usr/bin/env bash
# Runs the benchmarks with the real AWS CLI on PATH. docs/development/performance.md gives the method and the options.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=test/lab/tools.sh
source test/lab/tools.sh
NODE_ENV=production exec node --import tsx test/bench/main.ts "$@"
