"""Exits with 0 if the site in CONSENT_LEDGER_SITE is served and ready."""

import os
import ssl
import sys
from pathlib import Path

import httpx

site = Path(os.environ["CONSENT_LEDGER_SITE"])
try:
    url = (site / "locks" / "server.url").read_text()
    context = ssl.create_default_context(cafile=site / "ca.pem")
    httpx.get(f"{url}/ready", verify=context, trust_env=False).raise_for_status()
except (OSError, httpx.HTTPError) as error:
    sys.exit(f"not ready: {error}")
