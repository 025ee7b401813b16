# Example alerts on what `dewar observer` exports. Load the file with
# Prometheus's `rule_files`; it assumes a scrape job named dewar. The thresholds
# are a place to start.
groups:
  - name: dewar-tasks
    rules:
      - alert: DewarTaskDiskNearlyFull
        expr: dewar_task_disk_used_bytes / dewar_task_disk_reserved_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task_id }} uses {{ $value | humanizePercentage }} of its disk reservation; above 100%, --disk-overrun stop ends it"

      - alert: DewarTaskMemoryNearlyFull
        expr: dewar_task_memory_rss_bytes / dewar_task_memory_reserved_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task_id }} uses {{ $value | humanizePercentage }} of its memory"

      - alert: DewarTaskOutOfMemory
        expr: increase(dewar_task_memory_oom_kills_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The kernel killed a process of {{ $labels.task_id }} for lack of memory"

      # A fatal kill takes the task's series with it, so the rule above misses it. This one
      # goes by the time of the end, which holds for a job's first death and across a restart
      # of the observer, where increase() sees no rise.
      - alert: DewarTaskDiedAtItsLimit
        expr: time() - dewar_tasks_last_end_timestamp_seconds{reason=~"memory|disk"} < 900
        labels: {severity: warning}
        annotations:
          summary: "A task of {{ $labels.job_name }} ran out of {{ $labels.reason }} and was stopped; dewar report says what to reserve"

      # A series starts at its first count, which increase() leaves out. So a new one counts whole.
      - alert: DewarJobFailing
        expr: |
          sum by (job_name) (
            (dewar_tasks_ended_total{reason!~"finished|killed|unknown"} unless last_over_time(dewar_tasks_ended_total[1h] offset 15m))
            or increase(dewar_tasks_ended_total{reason!~"finished|killed|unknown"}[15m])
          ) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The tasks of {{ $labels.job_name }} keep failing"

      - alert: DewarTaskThrottled
        expr: rate(dewar_task_cpu_throttled_seconds_total[5m]) > 0.25
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.task_id }} is held back by its CPU limit"

      - alert: DewarTaskRestarting
        expr: increase(dewar_task_restarts_total[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "The processes of {{ $labels.task_id }} keep restarting"

      - alert: DewarTaskUnhealthy
        expr: dewar_task_healthy == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task_id }} is failing its health check"

      - alert: DewarTaskNotReady
        expr: dewar_task_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A process of {{ $labels.task_id }} has not passed its readiness check"

      - alert: DewarTaskProcessCrashed
        expr: dewar_task_crashed_processes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A process of {{ $labels.task_id }} has crashed, and the task goes on without it"

      - alert: DewarTaskGPUIdle
        expr: max_over_time(dewar_task_gpu_utilization_ratio[1h]) < 0.05 and dewar_task_gpu_utilization_ratio
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.task_id }} holds GPU {{ $labels.gpu }} and does not use it"

      # The tasks of an agent that is out of reach have DewarAgentUnreachable instead.
      - alert: DewarTaskUsageStale
        expr: dewar_task_usage_stale == 1 unless dewar_task_unreachable == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The executor of {{ $labels.task_id }} has stopped writing samples"

  # Only an observer with --master knows the agents.
  - name: dewar-agents
    rules:
      - alert: DewarAgentUnreachable
        expr: dewar_agents{state="unreachable"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Agents out of reach: {{ $value }}. Their tasks may still be running; /agents on {{ $labels.instance }} names them"

  - name: dewar-observer
    rules:
      - alert: DewarObserverDown
        expr: up{job="dewar"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The observer on {{ $labels.instance }} does not answer"

      - alert: DewarObserverStalled
        expr: time() - dewar_observer_last_refresh_timestamp_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "The observer on {{ $labels.instance }} has stopped reading; a file system may be hung"

      - alert: DewarHistoryFailing
        expr: dewar_observer_history_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The observer on {{ $labels.instance }} cannot write its history"

      - alert: DewarTasksUnreadable
        expr: dewar_tasks_unreadable > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} tasks on {{ $labels.instance }} have records that are damaged or cannot be opened"
