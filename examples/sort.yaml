# A batch job that reserves far more than it needs. docs/guide.md follows it from
# one machine to a cluster.
#
#   dewar run examples/sort.yaml
name: nightly-sort
resources: {cpu: 2, ram: 1GB, disk: 1GB}

processes:
  - name: fetch
    cmdline: seq 2000000 > numbers
    max_failures: 3

  - name: sort
    cmdline: sort -r numbers | gzip > sorted.gz && echo "sorted $(wc -l < numbers) lines"

constraints:
  - order: [fetch, sort]
