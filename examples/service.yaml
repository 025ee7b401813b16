# A web server on an allocated port, and a client that ends the task.
#
#   dewar run examples/service.yaml
#   dewar run --port http:8080 examples/service.yaml
#
# Without `client` and `ephemeral` it would serve until Ctrl-C. It needs python3.
name: service
resources: {cpu: 0.5, ram: 128MB, disk: 16MB}

processes:
  - name: server
    daemon: true     # started again whenever it exits with 0
    ephemeral: true  # and stopped when the others have ended
    max_failures: 3
    min_duration: 1  # seconds between runs
    ready: {tcp: {port: http}}
    cmdline: |
      echo "It works" > index.html
      exec python3 -u -m http.server --bind 127.0.0.1 {{thermos.ports[http]}}

  - name: client
    cmdline: |
      exec 3<>/dev/tcp/127.0.0.1/{{thermos.ports[http]}}
      printf 'GET / HTTP/1.0\r\n\r\n' >&3
      tail -n 1 <&3

constraints:
  - order: [server, client]  # the client starts when the server is ready
