# Two processes after a first, and a finalizer after all of them.
#
#   dewar run examples/hello.yaml
name: hello
resources: {cpu: 1, ram: 128MB, disk: 64MB}

processes:
  - name: greet
    cmdline: echo "Hello from {{thermos.task_id}}"

  - name: crunch
    cmdline: |
      printf -v ballast '%16000000s'  # some memory to measure
      SECONDS=0 sums=0
      for second in 1 2 3; do
        while ((SECONDS < second)); do ((++sums)); done
        echo "$sums sums so far"
      done

  - name: store
    cmdline: |
      for part in 1 2 3; do
        head -c 8388608 /dev/urandom > part$part
        echo "wrote part$part"
        sleep 0.8
      done

  - name: report
    final: true
    cmdline: echo "leaving $(echo part*)"

constraints:
  - order: [greet, crunch]
  - order: [greet, store]
