"""Profiles itself with Pyroscope's client, which pushes to the URL that is given."""

import sys
import time

import pyroscope

pyroscope.configure(
    application_name="api",
    server_address=sys.argv[1],
    tags={"service": "api", "zone": "a b"},
    basic_auth_username="user",
    basic_auth_password="secret",
    tenant_id="tenant",
    upload_interval=1,
)
end = time.time() + 3
while time.time() < end:
    pass
pyroscope.shutdown()
