# A service with a database, a sidecar that ships its log, and a test.
#
#   dewar run examples/shop.yaml
#
# Each starts when the one before it is ready, and they stop in the reverse order.
# Without `test` and `ephemeral` it would serve until Ctrl-C. It needs redis-server and python3.
name: shop
resources: {cpu: 1, ram: 256MB, disk: 32MB}
env:
  REDIS_PORT: "{{thermos.ports[redis]}}"
  HTTP_PORT: "{{thermos.ports[http]}}"
health_check: {http: {port: http, path: /health}, delay: 0, interval: 1s, grace_period: 2m}

processes:
  - name: redis
    daemon: true
    ephemeral: true
    cmdline: redis-server --bind 127.0.0.1 --port $REDIS_PORT --save 3600 1 | (trap '' TERM; exec tee redis.log)
    ready: {command: 'redis-cli -p $REDIS_PORT ping | grep -q PONG'}
    stop: {group: true}  # so that the signal reaches Redis, and it has time to save; tee outlives it

  - name: shipper
    daemon: true
    ephemeral: true
    env: {PYTHONUNBUFFERED: 1}
    cmdline: |
      exec python3 - <<'END'
      import signal, time
      stopping = []
      signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
      with open("web.log", "a+") as log:
          log.seek(0)
          while True:
              last = bool(stopping)
              print(log.read(), end="")
              if last:
                  break
              time.sleep(0.2)
      END
    ready: {command: test -e web.log}

  - name: web
    daemon: true
    ephemeral: true
    cmdline: |
      exec python3 -u - >> web.log 2>&1 <<'END'
      import http.server, os, socket

      class Visits(http.server.BaseHTTPRequestHandler):
          def do_GET(self):
              with socket.create_connection(("127.0.0.1", os.environ["REDIS_PORT"])) as redis:
                  redis.sendall(b"PING\r\n" if self.path == "/health" else b"INCR visits\r\n")
                  reply = redis.makefile("rb").readline()
              self.send_response(200)
              self.end_headers()
              self.wfile.write(reply[1:])

      try:
          http.server.HTTPServer(("127.0.0.1", int(os.environ["HTTP_PORT"])), Visits).serve_forever()
      except KeyboardInterrupt:
          print("web has stopped")
      END
    ready: {http: {port: http, path: /health}}
    stop: {signal: INT, timeout: 10s}

  - name: test
    timeout: 1m
    cmdline: |
      python3 - <<'END'
      import http.client, os
      for visit in 1, 2, 3:
          web = http.client.HTTPConnection("127.0.0.1", int(os.environ["HTTP_PORT"]))
          web.request("GET", "/")
          assert int(web.getresponse().read()) == visit
      print("3 visits were counted")
      END

  - name: verdict
    final: true
    cmdline: test -s dump.rdb && echo "$DEWAR_TASK_STATE, and Redis has saved"

constraints:
  - order: [redis, shipper, web, test]
