"""Prints what Aurora's HttpSignaler makes of one reply. Usage: query.py METHOD PORT ENDPOINT"""
import logging
import sys
import types

# HttpSignaler needs only a logger and one constant from twitter.common.
for name in ('twitter', 'twitter.common', 'twitter.common.lang'):
    sys.modules[name] = types.ModuleType(name)
sys.modules['twitter.common'].log = logging
sys.modules['twitter.common.lang'].Compatibility = type('Compatibility', (), {'PY3': False})

from apache.aurora.common.health_check.http_signaler import HttpSignaler

method, port, endpoint = sys.argv[1:]
try:
    # The endpoint is unicode, as it is when it comes from a job's JSON.
    body, status = HttpSignaler(int(port), timeout_secs=1.0).query(endpoint.decode('utf-8'), '' if method == 'POST' else None)
    sys.stdout.write('%d %s' % (status, body.strip()))
except HttpSignaler.QueryError as error:
    sys.stdout.write('timeout' if 'timeout' in repr(error) else 'error')
