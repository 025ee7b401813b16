# A process that fails twice and then succeeds. Each run has its own logs, in
# .logs/flaky/0, 1 and 2.
#
#   dewar run examples/retries.yaml
name: retries

processes:
  - name: flaky
    max_failures: 3  # runs in all, not retries
    min_duration: 1  # seconds between runs
    cmdline: |
      echo >> attempts
      if (($(wc -l < attempts) < 3)); then
        echo "not yet" >&2
        exit 1
      fi
      echo "third time lucky"

  - name: next
    cmdline: echo "flaky has succeeded"

constraints:
  - order: [flaky, next]
