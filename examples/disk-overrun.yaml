# Writes 20 MB into a reservation of 5. The task is stopped, its finalizer runs,
# and it fails with REASON_CONTAINER_LIMITATION_DISK.
#
#   dewar run examples/disk-overrun.yaml
#
# With --disk 32, or --task_disk_collection_interval_secs=0, it finishes.
name: disk-overrun
resources: {cpu: 0.5, ram: 64MB, disk: 5MB}

processes:
  - name: hoard
    cmdline: |
      mkdir cache
      head -c 20971520 /dev/urandom > cache/blob
      echo "wrote 20 MB"
      sleep 10

  - name: tidy
    final: true
    cmdline: rm -r cache && echo "tidied up"
